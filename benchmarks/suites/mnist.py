"""`convlens train` on MNIST and on the shipped sample, and how soon it starts."""

import os

from harness import Table, call, convlens

from suites import recipes

CASES = ["sample", "full-mnist", "start-up"]


def first_step(data, out):
    """Runs the command, and ends the process when its first training step is over."""
    from convlens.cli.app import app
    from convlens.runs.progress import Progress

    Progress.training = lambda *arguments: os._exit(0)
    app(["train", data, "--out", out], standalone_mode=False)
    raise RuntimeError("Training ended without reporting a step.")


def start_up(bench):
    def until_first_step(data):
        return lambda _: call("suites.mnist:first_step", data, bench.new_path())

    sides = {
        "to the end of the first step, on the sample": until_first_step("sample"),
        "to the end of the first step, on MNIST": until_first_step(bench.data / "mnist"),
        "convlens --help": convlens("--help"),
    }
    for name, runs in bench.alternate(sides).items():
        yield {"What": name, "Seconds": runs.seconds}


def tables(cases, bench):
    seeds = f"{recipes.NOTE} Seeds: {bench.seeds}."
    if "full-mnist" in cases:
        data = bench.data / "mnist"
        sides = {
            "convlens": recipes.train(bench, data),
            "PyTorch": recipes.yardstick(bench, "mnist", data),
        }
        yield Table("MNIST", [recipes.row("MNIST", bench.alternate(sides, bench.seeds))], seeds)
    if "sample" in cases:
        runs = bench.alternate({"convlens": recipes.train(bench)}, bench.seeds)["convlens"]
        accuracy = 100 * runs.mean(recipes.reported_accuracy)
        row = {"Seconds": runs.seconds, "MB": runs.megabytes, "Accuracy, %": accuracy}
        yield Table("The shipped sample", [row], seeds)
    if "start-up" in cases:
        yield Table("Start-up", start_up(bench))
