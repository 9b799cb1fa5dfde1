"""Makes torchvision importable beside the CPU build of PyTorch.

`python tests/peers.py SCRIPT ARGUMENTS...` runs a script in which it can be imported.
"""

import runpy
import sys
import types


def allow_torchvision():
    """torchvision's compiled operators do not load there, and this module of it insists on them."""
    name = "torchvision._meta_registrations"
    sys.modules.setdefault(name, types.ModuleType(name))


def import_torchvision():
    """torchvision, or a skipped test where it is not installed."""
    import pytest

    allow_torchvision()
    return pytest.importorskip("torchvision")


if __name__ == "__main__":
    allow_torchvision()
    sys.argv = sys.argv[1:]
    runpy.run_path(sys.argv[0], run_name="__main__")
