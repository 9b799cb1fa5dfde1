"""Plain arrays as pictures. Matplotlib is imported only when something is drawn."""

from convlens.figures.style import PALETTE, new_figure, save, styled

__all__ = ["PALETTE", "new_figure", "save", "styled"]
