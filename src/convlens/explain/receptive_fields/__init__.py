"""Which input pixels can change a cell."""
