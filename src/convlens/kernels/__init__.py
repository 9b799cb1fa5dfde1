"""Compiled loops over plain arrays, and the threads that run them. Knows nothing of tensors."""

from convlens.kernels.runtime import sources as sources
