"""The training step of small nets whose channel counts and sizes fill no vector."""

from nets import AWKWARD

from suites import small

CASES = list(AWKWARD)


def tables(cases, bench):
    return small.tables(cases, bench, "Training step of awkward nets")
