"""The image filters beside OpenCV, with a plain copy of memory as the limit."""

import statistics

import filters
from harness import Table, call
from worker import cores, milliseconds

CASES = list(dict.fromkeys(name for name, _ in filters.FILTERS))
TINY = (28, 28)


def chosen(names, quick):
    cases = [case for case in filters.CASES if case.filter in names]
    return [case for case in cases if case.size == TINY] if quick else cases


def measure(side, names, quick, budget):
    if side == "OpenCV":
        import cv2

        cv2.setNumThreads(cores())
    prepare = filters.SIDES[side]
    return {str(case): milliseconds(prepare(case), budget) for case in chosen(names, quick)}


def row(case, outcomes):
    times = {f"{side}, ms": runs.reported(str(case)) for side, runs in outcomes.items()}
    return {"Case": str(case), **times, "Ratio": times["OpenCV, ms"] / times["convlens, ms"]}


def overview(name, ratios):
    larger = [ratio for case, ratio in ratios.items() if case.size != TINY]
    return {
        "Filter": name,
        "Cases": len(ratios),
        "Geometric mean ratio": statistics.geometric_mean(ratios.values()),
        "Lowest above 28×28": min(larger, default=""),
    }


def tables(cases, bench):
    arguments = cases, bench.quick, bench.budget(0.03)
    sides = {side: call("suites.filters:measure", side, *arguments) for side in filters.SIDES}
    outcomes = bench.alternate(sides)
    rows = {case: row(case, outcomes) for case in chosen(cases, bench.quick)}
    yield Table("Filters, case by case", rows.values())
    ratios = {case: cells["Ratio"] for case, cells in rows.items()}
    by_filter = [
        overview(name, {case: ratio for case, ratio in ratios.items() if case.filter == name})
        for name in cases
    ]
    yield Table("Filters", [*by_filter, overview("all", ratios)])
