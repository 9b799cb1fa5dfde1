"""PyTorch's tensor functions, a file for each family."""
