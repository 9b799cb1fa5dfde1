"""Convolution and pooling, shown one window at a time.

`inputs` and `settings` check what the user gave. `forward`, `pooling`, `transposed` and `backward`
do the arithmetic, and record it as an `Example` of plain data. `text`, `layout` and `files` only
show what an example holds.
"""

from convlens.explain.stepping.entry import steps
from convlens.explain.stepping.result import Steps

__all__ = ["Steps", "steps"]
