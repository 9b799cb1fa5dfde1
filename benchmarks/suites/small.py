"""The training step of the nets that courses start with."""

import steps
from harness import Table

CASES = ["one-block", "two-block", "lenet5"]


def tables(cases, bench, title="Training step of small nets"):
    peers = ["default", *steps.tuned_sides(bench)]
    rows = (steps.row(name, steps.race(name, peers, bench), bench) for name in cases)
    yield Table(title, rows, steps.note(bench))
