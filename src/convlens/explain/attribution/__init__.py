"""Heat maps: which parts of an image made a model choose a class."""
