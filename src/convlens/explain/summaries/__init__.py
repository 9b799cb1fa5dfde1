"""A model's layers, as a table and as a diagram."""
