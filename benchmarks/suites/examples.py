"""Each example as a whole process, and the same script on PyTorch with its imports swapped."""

from harness import Table

import examples
from suites import recipes

CASES = list(examples.EXAMPLES)


def row(name, bench):
    mnist = "sample" if bench.quick else bench.data / "mnist"
    sources = examples.Sources(mnist=mnist, photos=bench.data / "cifar10-sample.zip")
    arguments = examples.prepare(examples.EXAMPLES[name], bench.folder, sources)
    arguments += ["--epochs", "1"] if bench.quick else []
    sides = {
        side: [*examples.command(name, side.lower(), bench.folder), *arguments]
        for side in ("convlens", "PyTorch")
    }
    outcomes = bench.alternate(sides)
    return recipes.row(name, outcomes, lambda outcome: examples.accuracy(outcome.output))


def tables(cases, bench):
    note = "Whole processes. The two scripts differ only in their imports."
    yield Table("Examples", (row(name, bench) for name in cases), note)
