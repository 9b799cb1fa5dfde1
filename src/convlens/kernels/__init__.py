"""Compiled loops over plain arrays, and the threads that run them. Knows nothing of tensors."""

from convlens.kernels import sources as sources  # first, so that it reads the others unchanged
