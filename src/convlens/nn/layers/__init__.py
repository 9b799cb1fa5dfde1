"""The layers and losses as modules, a file for each family."""
