"""Data sets, loaders and transforms with the names of PyTorch and torchvision.

Users reach these through `convlens.datasets`, `convlens.transforms` and `convlens.utils`.
"""
