"""One reader for each way of storing a data set."""
