"""Compiles kernels with Numba. Imported only when the cache lacks one."""
