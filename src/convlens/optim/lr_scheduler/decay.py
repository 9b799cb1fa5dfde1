"""Schedules that scale the starting rate by a rule of the step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from convlens.nn.arguments import integer, real
from convlens.optim.lr_scheduler.base import LRScheduler, cosine_decay

__all__ = ["CosineAnnealingLR", "ExponentialLR", "LambdaLR", "MultiStepLR", "StepLR"]


class StepLR(LRScheduler):
    """Multiplies the learning rate by `gamma` every `step_size` steps.

        lr = initial_lr * gamma ** (step // step_size)

    Args:
        optimizer: The optimiser whose learning rate is set.
        step_size: The steps between two decays.
        gamma: The factor.
        last_epoch: The last step that was taken, to resume from. -1 starts afresh.

    Example:
        >>> from convlens.optim import SGD, lr_scheduler
        >>> optimizer = SGD(nn.Linear(2, 2).parameters(), lr=1.0)
        >>> scheduler = lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.1)
        >>> for epoch in range(5):
        ...     print(round(scheduler.get_last_lr()[0], 3), end=" ")
        ...     optimizer.step()
        ...     scheduler.step()
        1.0 1.0 0.1 0.1 0.01
    """

    def __init__(
        self, optimizer: Any, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size = integer("StepLR", "step_size", step_size)
        self.gamma = real("StepLR", "gamma", gamma, least=0)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        is_due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return self._rates(self.gamma if is_due else 1)


class MultiStepLR(LRScheduler):
    """Multiplies the learning rate by `gamma` at each milestone.

        lr = initial_lr * gamma ** (the number of milestones reached)

    Args:
        optimizer: The optimiser whose learning rate is set.
        milestones: The steps at which to decay.
        gamma: The factor.
        last_epoch: The last step that was taken, to resume from. -1 starts afresh.

    Example:
        >>> from convlens.optim import SGD, lr_scheduler
        >>> optimizer = SGD(nn.Linear(2, 2).parameters(), lr=1.0)
        >>> scheduler = lr_scheduler.MultiStepLR(optimizer, milestones=[1, 4], gamma=0.1)
        >>> for epoch in range(5):
        ...     print(round(scheduler.get_last_lr()[0], 3), end=" ")
        ...     optimizer.step()
        ...     scheduler.step()
        1.0 0.1 0.1 0.1 0.01
    """

    def __init__(
        self, optimizer: Any, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones = [real("MultiStepLR", "a milestone", epoch) for epoch in milestones]
        self.gamma = real("MultiStepLR", "gamma", gamma, least=0)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._rates(self.gamma ** self.milestones.count(self.last_epoch))


class ExponentialLR(LRScheduler):
    """Multiplies the learning rate by `gamma` at every step.

        lr = initial_lr * gamma ** step

    Args:
        optimizer: The optimiser whose learning rate is set.
        gamma: The factor.
        last_epoch: The last step that was taken, to resume from. -1 starts afresh.

    Example:
        >>> from convlens.optim import SGD, lr_scheduler
        >>> optimizer = SGD(nn.Linear(2, 2).parameters(), lr=1.0)
        >>> scheduler = lr_scheduler.ExponentialLR(optimizer, gamma=0.5)
        >>> for epoch in range(4):
        ...     print(round(scheduler.get_last_lr()[0], 3), end=" ")
        ...     optimizer.step()
        ...     scheduler.step()
        1.0 0.5 0.25 0.125
    """

    def __init__(self, optimizer: Any, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = real("ExponentialLR", "gamma", gamma, least=0)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._rates(self.gamma if self._step_count > 1 else 1)


class LambdaLR(LRScheduler):
    """Scales the learning rate by any function of the step.

        lr = initial_lr * lr_lambda(step)

    Args:
        optimizer: The optimiser whose learning rate is set.
        lr_lambda: The function, or one for each parameter group. It is not saved in `state_dict()`.
        last_epoch: The last step that was taken, to resume from. -1 starts afresh.

    Example:
        >>> from convlens.optim import SGD, lr_scheduler
        >>> optimizer = SGD(nn.Linear(2, 2).parameters(), lr=1.0)
        >>> scheduler = lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (step + 1))
        >>> for epoch in range(4):
        ...     print(round(scheduler.get_last_lr()[0], 3), end=" ")
        ...     optimizer.step()
        ...     scheduler.step()
        1.0 0.5 0.333 0.25
    """

    def __init__(
        self,
        optimizer: Any,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self.lr_lambdas = self._per_group("lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [base * float(factor(self.last_epoch)) for base, factor in pairs]


class CosineAnnealingLR(LRScheduler):
    """Lowers the learning rate along half a cosine wave.

        lr = eta_min + (initial_lr - eta_min) * (1 + cos(pi * step / T_max)) / 2

    Args:
        optimizer: The optimiser whose learning rate is set.
        T_max: The steps that it takes to reach `eta_min`.
        eta_min: The lowest learning rate.
        last_epoch: The last step that was taken, to resume from. -1 starts afresh.

    Example:
        >>> from convlens.optim import SGD, lr_scheduler
        >>> optimizer = SGD(nn.Linear(2, 2).parameters(), lr=1.0)
        >>> scheduler = lr_scheduler.CosineAnnealingLR(optimizer, T_max=4)
        >>> for epoch in range(5):
        ...     print(round(scheduler.get_last_lr()[0], 3), end=" ")
        ...     optimizer.step()
        ...     scheduler.step()
        1.0 0.854 0.5 0.146 0.0
    """

    def __init__(
        self, optimizer: Any, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max = real("CosineAnnealingLR", "T_max", T_max, least=1)
        self.eta_min = real("CosineAnnealingLR", "eta_min", eta_min, least=0)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self._step_count == 1:
            return self._rates()
        floor = self.eta_min
        before = cosine_decay((self.last_epoch - 1) / self.T_max)
        now = cosine_decay(self.last_epoch / self.T_max)
        # It moves on from the rate in force, so that it combines with other schedules.
        if before > 0:
            return [floor + (rate - floor) * now / before for rate in self._rates()]
        pairs = zip(self._rates(), self.base_lrs, strict=False)
        return [rate + (base - floor) * now for rate, base in pairs]
