"""Reading users' files: a large table, large photos, many images, and more than fits in memory."""

from pathlib import Path

from harness import Table, call
from worker import find

CASES = ["scaling", "csv", "photos", "streaming"]
OURS = "loading:convlens_load"


def make(function, folder, *arguments):
    return find(f"loading:{function}")(Path(folder), *arguments)


def contestants(case, bench):
    """For each row: what it is, the function that reads, and its input."""

    def made(function, *arguments):
        outcome = bench.run(call("suites.loading:make", function, bench.folder, *arguments))
        return outcome and outcome.result

    if case == "csv":
        table = made("make_mnist_csv", "sample" if bench.quick else bench.data / "mnist")
        return {"convlens": (OURS, table), "pandas.read_csv": ("loading:pandas_read_csv", table)}
    if case == "photos":
        photos = made("make_photos", 4 if bench.quick else 40)
        return {"convlens": (OURS, photos), "a Pillow loop": ("loading:pillow_loop", photos)}
    if case == "scaling":
        counts = (20, 200) if bench.quick else (2000, 20000)
        return {f"convlens, {n:,} images": (OURS, made("make_small_images", n)) for n in counts}
    size = 2**24 if bench.quick else 2**32
    large = made("make_large_set", size)
    return {f"convlens, {size / 1e9:.2f} GB decoded": ("loading:convlens_stream", large)}


def rows(cases, bench):
    for case in cases:
        sides = {name: call("worker:timed", *job) for name, job in contestants(case, bench).items()}
        outcomes = bench.alternate(sides, 1 if case == "streaming" else None)
        first = next(iter(outcomes.values())).reported("seconds")
        for name, runs in outcomes.items():
            seconds = runs.reported("seconds")
            cells = {"Case": case, "Reader": name, "Seconds": seconds}
            yield cells | {"Ratio to the case's first row": seconds / first, "MB": runs.megabytes}


def tables(cases, bench):
    note = (
        "Times include importing the reader. csv is all of MNIST, photos are 12-megapixel JPEGs, "
        "and streaming, which runs once, loads a set and draws an epoch of batches from it."
    )
    yield Table("Loading", rows(cases, bench), note)
