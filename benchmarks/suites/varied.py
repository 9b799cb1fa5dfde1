"""The training step of many kinds of net, on one thread and on all."""

import statistics

import steps
from harness import Table, call, least
from varied_nets import VARIED
from worker import cores

CASES = list(VARIED)
PEERS = ["default", "channels-last"]
NOTE = (
    "PyTorch's time is the lower of its default and of channels-last with fused Adam. "
    "torch.compile is left out."
)


def measure(side, names, budget):
    return {
        f"{name} {threads}": steps.measure(side, name, budget, threads)["ms"]
        for name in names
        for threads in {1, cores()}
    }


def row(name, outcomes):
    cells = {"Net": name, "Batch": "×".join(map(str, VARIED[name].batch))}
    for label, threads in ("one thread", 1), ("all", cores()):
        ours, *theirs = (runs.reported(f"{name} {threads}") for runs in outcomes.values())
        cells[f"convlens on {label}, ms"] = ours
        cells[f"PyTorch on {label}, ms"] = least(theirs)
        cells[f"Ratio on {label}"] = least(theirs) / ours
    return cells


def tables(cases, bench):
    budget, sides = bench.budget(0.25), ["convlens", *PEERS]
    outcomes = bench.alternate({s: call("suites.varied:measure", s, cases, budget) for s in sides})
    rows = [row(name, outcomes) for name in cases]
    one, every = (
        statistics.geometric_mean(cells[f"Ratio on {label}"] for cells in rows)
        for label in ("one thread", "all")
    )
    means = f"The geometric mean is {one:.2f} on one thread and {every:.2f} on all."
    yield Table("Training step of varied nets", rows, f"{NOTE} {means}")
