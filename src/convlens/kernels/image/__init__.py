"""Kernels for filtering whole images.

The result is cut into patches, which are the kernels' items. A patch is gathered as float32 with
its border, and goes through one or more passes while it is in cache. Columns count values, not
pixels: interleaved channels only put a kernel's taps further apart.
"""
