"""Lowers each layer to the kernel calls of its forward and backward passes."""
