"""Limits on what the readers take. Input past one is refused before it is unpacked."""

from convlens.errors import DataError

MAX_IMAGE_PIXELS = 250_000_000
MAX_UNPACKED_BYTES = 64 * 2**30
MAX_FILE_BYTES = 2**30
MAX_LINE_LENGTH = 16 * 2**20
MAX_SIDE = 4096

# Not limits on input: a set past the first moves to disk, and work is done in blocks of the second.
MEMORY_BYTES = 256 * 2**20
BLOCK_BYTES = 8 * 2**20


def check_unpacked_size(name: str, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise DataError(
            f"{name} would unpack to {size / 2**30:,.0f} GB, and the limit is "
            f"{MAX_UNPACKED_BYTES // 2**30} GB.\n"
            "  If it really is that large, give its images as a folder of class folders."
        )


def rows_per_block(row_bytes: int) -> int:
    return max(1, BLOCK_BYTES // max(1, row_bytes))
