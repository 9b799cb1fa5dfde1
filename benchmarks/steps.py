"""The training step, which the small, awkward and large suites time."""

import libraries
from harness import Bench, Outcomes, call, least
from worker import milliseconds


def measure(side: str, name: str, budget: float, threads: int | None = None) -> dict[str, float]:
    torch = libraries.load(side, threads)
    model = libraries.build(torch, name)
    shape = libraries.batch_shape(name)
    images, labels = torch.randn(*shape), torch.randint(0, libraries.classes(name), shape[:1])
    is_tuned = side in ("channels-last", "compiled")
    if is_tuned:
        model, images = libraries.channels_last(torch, model, images)
    # A net that learns its one batch by heart gets denormal gradients, which slow PyTorch down.
    options = {"lr": 1e-6, "fused": True} if is_tuned else {"lr": 1e-6}
    optimizer = torch.optim.Adam(model.parameters(), **options)
    criterion = torch.nn.CrossEntropyLoss()
    if side == "compiled":
        model = torch.compile(model)

    def step() -> float:
        optimizer.zero_grad()
        loss = criterion(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    return {"ms": milliseconds(step, budget)}


def tuned_sides(bench: Bench) -> list[str]:
    return ["channels-last", "compiled"] if bench.torch_compile else ["channels-last"]


def race(name: str, peers: list[str], bench: Bench) -> dict[str, Outcomes]:
    budget = bench.budget(1.0)
    sides = ["convlens", *peers]
    return bench.alternate({side: call("steps:measure", side, name, budget) for side in sides})


def row(name: str, outcomes: dict[str, Outcomes], bench: Bench) -> dict[str, object]:
    times = {side: runs.reported("ms") for side, runs in outcomes.items()}
    tuned = tuned_sides(bench)
    cells = {"Net": name, **{f"{side}, ms": time for side, time in times.items()}}
    if "default" in times:
        cells["Ratio to default"] = times["default"] / times["convlens"]
    return cells | {
        "Ratio to tuned": least(times[side] for side in tuned) / times["convlens"],
        "convlens, MB": outcomes["convlens"].megabytes,
        "tuned, MB": least(outcomes[side].megabytes for side in tuned),
    }


def note(bench: Bench) -> str:
    step = "A step is zero_grad, forward, cross-entropy, backward, Adam's step and loss.item()."
    if not bench.torch_compile:
        return f"{step} Tuned PyTorch is channels-last with fused Adam. torch.compile was left out."
    return (
        f"{step} Tuned PyTorch is channels-last with fused Adam, without or with torch.compile: "
        "the lower time of the two, and the lower memory."
    )
