"""A trained model with its classes and preprocessing: saving, opening, scoring and reporting."""
