"""What the tensors that share one block of memory know about it."""

import numpy as np

from convlens.graph.operation import Array


class Storage:
    version = 0  # goes up with every write that convlens makes
    loans = 0  # NumPy arrays through which the user can write unseen

    def lend(self, array: Array) -> Array:
        """`array` for the user. The loan ends when it and all its views are gone."""
        return np.asarray(_Loan(array, self))


class ForeignStorage(Storage):
    """Memory that came from the user, who can always write to it."""

    loans = 1


class _Loan:
    def __init__(self, array: Array, storage: Storage) -> None:
        self.array, self.storage = array, storage
        self.__array_interface__ = array.__array_interface__
        storage.loans += 1

    def __del__(self) -> None:
        self.storage.loans -= 1
