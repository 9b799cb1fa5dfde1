"""Training that starts from a pretrained net."""
