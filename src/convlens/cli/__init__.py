"""The `convlens` command. Each subcommand parses, calls the library and prints.

The library is imported inside the commands, so that `--help` waits for neither NumPy nor Numba.
"""

from convlens.cli.app import main

__all__ = ["main"]
