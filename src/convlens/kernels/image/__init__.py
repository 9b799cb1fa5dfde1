"""Kernels for filtering whole images.

The result is cut into patches, which are the kernels' work items. A patch is gathered as float32
with its halo (the extra rows and columns that its windows read), and goes through one or more
passes while it is in cache. Columns count values, not pixels: interleaved channels only put a
kernel's taps further apart. A *pitch* is the distance from one row to the next.
"""

# The columns of the table that says where each patch lies in the result.
TOP, LEFT, ROWS, COLUMNS, PATCH_SIZE = range(5)
