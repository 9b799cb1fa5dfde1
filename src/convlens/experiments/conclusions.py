"""Sentences that say what the results show, and no more than they show."""

from convlens.experiments.catalog import Experiment
from convlens.experiments.results import Result

NOTABLE_RATIO = 1.25


def conclude(experiment: Experiment, results: list[Result]) -> list[str]:
    pairs = [(results[a], results[b]) for a, b in experiment.pairs]
    if not pairs:
        best, *others = sorted(results, key=lambda result: -result.test_accuracy)
        pairs = [(best, other) for other in others]
    sentences = [_compared(*pair) for pair in pairs]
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
    if len(results[0].trials) == 1:
        sentences.append("With one seed, any of these gaps may be chance.")
    return sentences


def _compared(one: Result, other: Result) -> str:
    worse, better = sorted([one, other], key=lambda result: result.test_accuracy)
    gap = f"{100 * (better.test_accuracy - worse.test_accuracy):.2f}"
    if float(gap) == 0:
        return f'"{one.name}" and "{other.name}" scored the same.'
    if min(better.accuracies) <= max(worse.accuracies):
        return (
            f'There is no clear winner between "{one.name}" and "{other.name}": '
            f"their means are {gap} points apart, but their seeds' scores overlap."
        )
    sentence = f'"{better.name}" scored {gap} points above "{worse.name}"'
    if len(better.trials) > 1:
        sentence += ", and its worst seed beat the other's best"
    if not _is_notable(better.parameters, worse.parameters):
        return f"{sentence}."
    cost = f"It has {_times(better.parameters / worse.parameters)} the parameters"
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
        f'"{result.name}" scored {accuracies[0]:.1%} at the centre, and '
        f"{accuracies[farthest]:.1%} at {farthest} pixels from it."
    )


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.2g}×"
