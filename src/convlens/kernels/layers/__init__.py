"""The kernels of layers, losses and optimisers."""
