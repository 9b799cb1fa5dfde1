"""Hand-made filters for NumPy arrays and Pillow images: (H, W), (H, W, channels) or 1-D."""

from convlens.filters.blurs import box_blur, gaussian_blur
from convlens.filters.catalog import KERNELS, parse_kernel, sample_photo
from convlens.filters.display import to_grey, to_uint8
from convlens.filters.edges import edge_map, gradients, sobel
from convlens.filters.linear import bank, convolve, correlate
from convlens.filters.pictures import gallery
from convlens.filters.pooling import avg_pool, max_pool

__all__ = [
    "KERNELS",
    "avg_pool",
    "bank",
    "box_blur",
    "convolve",
    "correlate",
    "edge_map",
    "gallery",
    "gaussian_blur",
    "gradients",
    "max_pool",
    "parse_kernel",
    "sample_photo",
    "sobel",
    "to_grey",
    "to_uint8",
]
