"""`convlens train` with its defaults, as a whole process, beside a PyTorch script."""

import sys

from harness import HERE, Table, convlens

CASES = ["cifar", "fashion", "ants-bees"]
NOTE = "Whole processes. Round N has seed N, and accuracy on the test images is their mean."


def train(bench, *arguments):
    """From a seed to the command."""
    short = ["--epochs", 1] if bench.quick else []
    return lambda seed: convlens(
        "train", *arguments, *short, "--seed", seed, "--out", bench.new_path(), "--json"
    )


def yardstick(bench, recipe, data):
    short = ["--epochs", "1"] if bench.quick else []
    script = [sys.executable, HERE / "peer_recipes.py", recipe, data, *short]
    return lambda seed: [*script, "--seed", str(seed)]


def reported_accuracy(outcome):
    return outcome.result["test_accuracy"]


def row(name, outcomes, accuracy=reported_accuracy):
    ours, theirs = outcomes["convlens"], outcomes["PyTorch"]
    return {
        "Case": name,
        "convlens, s": ours.seconds,
        "PyTorch, s": theirs.seconds,
        "Ratio": theirs.seconds / ours.seconds,
        "convlens, MB": ours.megabytes,
        "PyTorch, MB": theirs.megabytes,
        "convlens, %": 100 * ours.mean(accuracy),
        "PyTorch, %": 100 * theirs.mean(accuracy),
    }


def sides(name, data, bench):
    if name == "ants-bees":
        peer = [sys.executable, HERE / "peer_transfer.py", data, "--out", bench.new_path()]
    else:
        peer = yardstick(bench, name, data)
    options = ["--flip"] if name == "cifar" else []
    return {"convlens": train(bench, data, *options), "PyTorch": peer}


def tables(cases, bench):
    sources = {
        "cifar": bench.data / "cifar10-sample.zip",
        "fashion": bench.fashion,
        "ants-bees": bench.data / "ants-bees.zip",
    }
    given = [name for name in cases if sources[name]]
    rows = (row(name, bench.alternate(sides(name, sources[name], bench))) for name in given)
    left_out = "" if given == cases else " Fashion-MNIST was left out: it needs --fashion."
    yield Table("Default recipes", rows, NOTE + left_out)
