"""The training step of deeper nets, and how near it comes to the processor's limit."""

import libraries
import steps
from harness import Table, call
from worker import milliseconds

CASES = [
    *("bn-cnn", "vgg-small", "resnet18", "resnet50"),
    *("efficientnet_b0", "convnext_tiny", "alexnet"),
]
MATRIX_SIDE = 2048


def operations(names):
    """Floating-point operations in a step of each net, were its convolutions computed directly."""
    convlens = libraries.load("convlens")
    counts = {}
    for name in names:
        batch, *shape = libraries.batch_shape(name)
        table = convlens.summary(libraries.build(convlens, name), tuple(shape)).to_json()
        first = next(layer["macs"] for layer in table["layers"] if layer["macs"])
        # Three passes, but the images need no gradient.
        counts[name] = 2 * batch * (3 * table["macs"] - first)
    return counts


def matrix_product(budget):
    torch = libraries.load("pytorch")
    left, right, result = torch.randn(3, MATRIX_SIDE, MATRIX_SIDE)
    time = milliseconds(lambda: torch.mm(left, right, out=result), budget)
    return {"GFLOP/s": 2 * MATRIX_SIDE**3 / time / 1e6}


def tables(cases, bench):
    counts = bench.once(call("suites.large:operations", cases))
    limit = bench.once(call("suites.large:matrix_product", bench.budget(2.0))).reported("GFLOP/s")

    def row(name):
        cells = steps.row(name, steps.race(name, steps.tuned_sides(bench), bench), bench)
        return cells | {"convlens, GFLOP/s": counts.reported(name) / cells["convlens, ms"] / 1e6}

    note = (
        f"{steps.note(bench)} GFLOP/s counts the multiply-adds of direct convolution, of which "
        f"Winograd does fewer. A float32 product of two {MATRIX_SIDE}×{MATRIX_SIDE} matrices "
        f"reached {limit:.0f} GFLOP/s on PyTorch."
    )
    yield Table("Training step of large nets", map(row, cases), note)
