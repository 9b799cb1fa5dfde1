"""Learning-rate schedules, with PyTorch's names. Call `step()` after the optimiser's."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from convlens.errors import ArgumentError, UnsupportedError
from convlens.nn.arguments import choice, integer, real
from convlens.nn.missing import lacks

__all__ = [
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "MultiStepLR",
    "OneCycleLR",
    "ReduceLROnPlateau",
    "StepLR",
]


class LRScheduler:
    """The base of every schedule. A subclass defines `get_lr`, from `last_epoch`."""

    _unsaved = ("optimizer", "lr_lambdas")

    def __init__(self, optimizer: Any, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        self.last_epoch = integer(type(self).__name__, "last_epoch", last_epoch, least=-1)
        for group in optimizer.param_groups:
            if last_epoch == -1:
                group.setdefault("initial_lr", group["lr"])
            elif "initial_lr" not in group:
                raise ArgumentError(
                    f"{type(self).__name__} cannot resume an optimiser that had no schedule.\n"
                    "  Load the optimiser's state first, or leave last_epoch at -1."
                )
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self._step_count = 0
        self.step()

    def get_lr(self) -> list[float]:
        """The rate of each parameter group for `last_epoch`."""
        raise NotImplementedError

    def get_last_lr(self) -> list[float]:
        """The rates that this schedule last set."""
        return list(self._last_lr)

    def step(self, epoch: Any = None) -> None:
        if epoch is not None:
            raise UnsupportedError(
                f"convlens lacks {type(self).__name__}.step(epoch), which PyTorch has deprecated.\n"
                "  Call step() with no argument. Only ReduceLROnPlateau takes a score."
            )
        self._step_count += 1
        self.last_epoch += 1
        self._set_rates(self.get_lr())

    def state_dict(self) -> dict[str, Any]:
        """Numbers, strings and lists of them. The rates in force are in the optimiser's state."""
        saved = {name: value for name, value in vars(self).items() if name not in self._unsaved}
        return copy.deepcopy(saved)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        missing = [name for name in self.state_dict() if name not in state_dict]
        if missing:
            raise ArgumentError(
                f"This state was not saved by a {type(self).__name__}: it lacks "
                f"{', '.join(missing)}.\n  Make the kind of schedule that was saved."
            )
        vars(self).update(copy.deepcopy(dict(state_dict)))

    def _attach(self, optimizer: Any) -> None:
        if not hasattr(optimizer, "param_groups"):
            raise ArgumentError(
                f"{type(self).__name__} expects an optimiser but got {type(optimizer).__name__}.\n"
                "  Make one first, as with optim.SGD(model.parameters(), lr=0.1)."
            )
        self.optimizer = optimizer
        self._last_lr = self._rates()

    def _rates(self, factor: float = 1) -> list[float]:
        return [group["lr"] * factor for group in self.optimizer.param_groups]

    def _set_rates(self, rates: list[float]) -> None:
        # A group that was added later keeps its own rate where the schedule knows no base for it.
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):
            group["lr"] = rate
        self._last_lr = rates

    def _per_group(self, name: str, value: Any) -> list[Any]:
        groups = len(self.optimizer.param_groups)
        if not isinstance(value, Sequence):
            return [value] * groups
        if len(value) != groups:
            raise ArgumentError(
                f"{type(self).__name__} got {len(value)} values of {name} for {groups} parameter "
                "groups.\n  Give one value, or one for each group."
            )
        return list(value)

    def _numbers(self, name: str, value: Any) -> list[float]:
        return [real(type(self).__name__, name, each, 0) for each in self._per_group(name, value)]


_LRScheduler = LRScheduler  # the older name, which lessons still subclass


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` steps."""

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
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    def __init__(
        self, optimizer: Any, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones = [real("MultiStepLR", "a milestone", epoch) for epoch in milestones]
        self.gamma = real("MultiStepLR", "gamma", gamma, least=0)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._rates(self.gamma ** self.milestones.count(self.last_epoch))


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Any, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = real("ExponentialLR", "gamma", gamma, least=0)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._rates(self.gamma if self._step_count > 1 else 1)


class LambdaLR(LRScheduler):
    """The starting rate times `lr_lambda(step)`. The function is not part of the saved state."""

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
    """Lowers the rate to `eta_min` along half a cosine wave, over `T_max` steps."""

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
        before = _cosine((self.last_epoch - 1) / self.T_max)
        now = _cosine(self.last_epoch / self.T_max)
        # It moves on from the rate in force, so that it combines with other schedules.
        if before > 0:
            return [floor + (rate - floor) * now / before for rate in self._rates()]
        pairs = zip(self._rates(), self.base_lrs, strict=False)
        return [rate + (base - floor) * now for rate, base in pairs]


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a score has not improved for over `patience` steps."""

    def __init__(
        self,
        optimizer: Any,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        name = "ReduceLROnPlateau"
        self._attach(optimizer)
        self.mode = choice(name, "mode", mode, ("min", "max"))
        self.factor = real(name, "factor", factor, 0, 1)
        self.patience = real(name, "patience", patience, least=0)
        self.threshold = real(name, "threshold", threshold)
        self.threshold_mode = choice(name, "threshold_mode", threshold_mode, ("rel", "abs"))
        self.cooldown = integer(name, "cooldown", cooldown, least=0)
        self.min_lrs = self._numbers("min_lr", min_lr)
        self.eps = real(name, "eps", eps)
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0

    def step(self, metrics: Any = None) -> None:
        if metrics is None:
            raise ArgumentError(
                "ReduceLROnPlateau needs a score to watch.\n  Call scheduler.step(validation_loss)."
            )
        score = float(metrics)
        self.last_epoch += 1
        if self._improves(score):
            self.best, self.num_bad_epochs = score, 0
        else:
            self.num_bad_epochs += 1
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        rates = self._rates()
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            for index, rate in enumerate(rates):
                floor = self.min_lrs[min(index, len(self.min_lrs) - 1)]
                lowered = max(rate * self.factor, floor)
                if rate - lowered > self.eps:
                    rates[index] = lowered
        self._set_rates(rates)

    def _improves(self, score: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return score < bar if self.mode == "min" else score > bar


class OneCycleLR(LRScheduler):
    """Raises the rate to `max_lr` and lowers it far below its start. Step it after every batch.

    With `cycle_momentum`, the momentum (or Adam's first beta) moves the opposite way.
    """

    def __init__(
        self,
        optimizer: Any,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        name = "OneCycleLR"
        self._attach(optimizer)
        self.total_steps = _total_steps(total_steps, epochs, steps_per_epoch)
        self.anneal_strategy = choice(name, "anneal_strategy", anneal_strategy, ("cos", "linear"))
        self.cycle_momentum = bool(cycle_momentum)
        self.use_beta1 = "betas" in optimizer.defaults
        if cycle_momentum and not (self.use_beta1 or "momentum" in optimizer.defaults):
            raise ArgumentError(
                f"{name} cannot cycle the momentum of {type(optimizer).__name__}, which has none.\n"
                "  Pass cycle_momentum=False."
            )
        # Each corner of the path: its step, and the names of the rate and the momentum there.
        peak = real(name, "pct_start", pct_start, 0, 1) * self.total_steps - 1
        self.corners: list[list[Any]] = [
            [0, "initial_lr", "max_momentum"],
            [peak, "max_lr", "base_momentum"],
            [self.total_steps - 1, "min_lr", "max_momentum"],
        ]
        if three_phase:
            self.corners.insert(2, [2 * peak, "initial_lr", "max_momentum"])
        if not (div_factor > 0 and final_div_factor > 0):
            raise ArgumentError(
                f"{name} divides by div_factor and final_div_factor: keep both > 0."
            )
        peaks = self._numbers("max_lr", max_lr)
        lows = self._numbers("base_momentum", base_momentum)
        highs = self._numbers("max_momentum", max_momentum)
        if last_epoch == -1:
            for index, group in enumerate(optimizer.param_groups):
                start = peaks[index] / div_factor
                group.update(initial_lr=start, max_lr=peaks[index], min_lr=start / final_div_factor)
                if cycle_momentum:
                    group.update(base_momentum=lows[index], max_momentum=highs[index])
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step, corners = self.last_epoch, self.corners
        if step > self.total_steps:
            raise ArgumentError(
                f"OneCycleLR was stepped {step} times, but was made for {self.total_steps}.\n"
                "  Make it with total_steps=epochs * len(loader)."
            )
        phase = 1
        while phase < len(corners) - 1 and step > corners[phase][0]:
            phase += 1
        first, old_rate, old_momentum = corners[phase - 1]
        last, new_rate, new_momentum = corners[phase]
        done = (step - first) / (last - first) if last != first else 1.0
        left = _cosine(done) if self.anneal_strategy == "cos" else 1 - done
        rates = []
        for group in self.optimizer.param_groups:
            rates.append(left * group[old_rate] + (1 - left) * group[new_rate])
            if self.cycle_momentum:
                momentum = left * group[old_momentum] + (1 - left) * group[new_momentum]
                if self.use_beta1:
                    group["betas"] = (momentum, group["betas"][1])
                else:
                    group["momentum"] = momentum
        return rates


def _total_steps(total: int | None, epochs: int | None, steps_per_epoch: int | None) -> int:
    name = "OneCycleLR"
    if total is not None:
        return integer(name, "total_steps", total)
    if epochs is None or steps_per_epoch is None:
        raise ArgumentError(
            f"{name} needs the length of the run.\n"
            "  Give total_steps, or both epochs and steps_per_epoch."
        )
    return integer(name, "epochs", epochs) * integer(name, "steps_per_epoch", steps_per_epoch)


def _cosine(done: float) -> float:
    """Falls smoothly from 1 to 0 as `done` goes from 0 to 1."""
    return (1 + math.cos(math.pi * done)) / 2


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        raise lacks(__name__, name)
