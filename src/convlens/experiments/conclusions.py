"""Sentences that say what the results show, and no more than they show."""

import math
from typing import Any, NamedTuple

from convlens.experiments.catalog import Experiment
from convlens.experiments.results import Result
from convlens.experiments.significance import paired_p_value
from convlens.runs.intervals import percent

NOTABLE_RATIO = 1.25
SIGNIFICANCE = 0.05


class Difference(NamedTuple):
    """Two nets, the higher score first."""

    better: Result
    worse: Result
    p_value: float
    level: float  # that the p-value must be below

    @property
    def gap(self) -> float:
        return self.better.test_accuracy - self.worse.test_accuracy

    @property
    def seeds_overlap(self) -> bool:
        return min(self.better.accuracies) <= max(self.worse.accuracies)

    @property
    def is_clear(self) -> bool:
        """Neither the luck of the test images nor that of the seeds explains it."""
        return self.p_value < self.level and not self.seeds_overlap

    def to_json(self) -> dict[str, Any]:
        names = [self.better.name, self.worse.name]
        return {"models": names, "gap": self.gap, "p_value": self.p_value, "differ": self.is_clear}


def differences(experiment: Experiment, results: list[Result]) -> list[Difference]:
    pairs, level = [(results[a], results[b]) for a, b in experiment.pairs], SIGNIFICANCE
    if not pairs:
        best, *others = sorted(results, key=lambda result: -result.test_accuracy)
        pairs = [(best, other) for other in others]
        level /= math.comb(len(results), 2)  # Bonferroni's correction: any could have been best
    ranked = [sorted(pair, key=lambda result: -result.test_accuracy) for pair in pairs]
    return [
        Difference(one, other, paired_p_value(one.is_right, other.is_right, one.groups), level)
        for one, other in ranked
    ]


def conclude(experiment: Experiment, results: list[Result]) -> list[str]:
    sentences = list(map(_compared, differences(experiment, results)))
    if experiment.compares_convergence:
        sentences += _convergence(results)
    if experiment.has_canvas:
        sentences += [_when_moved(result) for result in results]
    for result in results:
        if result.diverged:
            sentences.append(
                f'"{result.name}" diverged with {result.diverged} of {len(result.trials)} seeds: '
                "its numbers became NaN or infinite. Each such training counts as 0%."
            )
    if any(result.kind == "scratch" and len(result.trials) == 1 for result in results):
        sentences.append("With one seed, any of these gaps may be the luck of that training.")
    return sentences


def _compared(difference: Difference) -> str:
    better, worse, p_value, level = difference
    if math.isclose(difference.gap, 0, abs_tol=1e-9):
        return f'"{better.name}" and "{worse.name}" scored the same.'
    wider = max(better.interval, worse.interval, key=lambda ends: ends[1] - ends[0])
    gap = percent(difference.gap, wider).removesuffix("%")
    gap += " point" if gap == "1" else " points"
    test = "paired test: p " + ("< 0.001" if p_value < 0.001 else f"= {p_value:.2g}")
    if not difference.is_clear:
        reason = f"the luck of the test images could explain that ({test})"
        if p_value < level:
            reason = "their seeds' scores overlap"
        elif p_value < SIGNIFICANCE:
            reason = f"among so many nets, luck could explain that ({test})"
        return (
            f'There is no clear winner between "{better.name}" and "{worse.name}": '
            f"they are {gap} apart, but {reason}."
        )
    sentence = f'"{better.name}" scored {gap} above "{worse.name}". They differ by more than '
    sentence += f"chance ({test})"
    if len(better.trials) > 1 and len(worse.trials) > 1:
        sentence += ", with every seed"
    if not _is_notable(better.parameters, worse.parameters):
        return f"{sentence}."
    cost = f"The winner has {_times(better.parameters / worse.parameters)} the parameters"
    if better.seconds and worse.seconds and _is_notable(better.seconds, worse.seconds):
        cost += f", and took {_times(better.seconds / worse.seconds)} the time"
    return f"{sentence}. {cost}."


def _is_notable(one: float, other: float) -> bool:
    return max(one, other) >= NOTABLE_RATIO * min(one, other)


def _convergence(results: list[Result]) -> list[str]:
    final = {r.name: r.final_loss for r in results if r.final_loss is not None and not r.diverged}
    if not final:
        return []
    last = max(final, key=final.__getitem__)
    arrivals = []
    for result in results:
        if result.name != last and (steps := result.steps_to_reach(final[last])):
            arrivals.append(f'"{result.name}" at step {steps:,}')
    if not arrivals:
        return []
    return [
        f'"{last}" ended at a training loss of {final[last]:.3f} after {results[0].steps:,} steps. '
        f"That was reached by {', and by '.join(arrivals)}."
    ]


def _when_moved(result: Result) -> str:
    accuracies = result.accuracy_by_distance
    farthest = max(accuracies)
    return (
        f'"{result.name}" scored {accuracies[0]:.0%} at the centre, and '
        f"{accuracies[farthest]:.0%} at {farthest} pixels from it."
    )


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.2g}×"
