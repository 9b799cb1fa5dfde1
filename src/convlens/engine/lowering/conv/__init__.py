"""The algorithms for convolution, and the choice among them."""
