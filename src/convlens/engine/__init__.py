"""Turns a recorded graph into cached plans of fused kernels, forward and backward."""
