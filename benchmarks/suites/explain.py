"""Grad-CAM and occlusion beside the same methods in PyTorch, and `explain` as a whole process."""

import importlib
import itertools

from harness import Table, call, convlens
from libraries import build, channels_last, load
from worker import milliseconds

CASES = ["command", "grad-cam", "grad-cam-16", "occlusion"]
IMAGES = {"grad-cam": 1, "grad-cam-16": 16, "occlusion": 1}
SIDE, PATCH, STRIDE = 224, 56, 28
OCCLUSION_BATCH = 7


def torch_grad_cam(torch, model, x):
    """With a hook, as is usual. The backward pass stops at the layer."""
    kept = []
    with model.layer4.register_forward_hook(lambda _, __, maps: kept.append(maps.requires_grad_())):
        scores = model(x)
    (slopes,) = torch.autograd.grad(scores.max(dim=1).values.sum(), kept)
    cam = (slopes.mean(dim=(2, 3), keepdim=True) * kept[0].detach()).sum(dim=1, keepdim=True).relu()
    cam = torch.nn.functional.interpolate(cam, x.shape[2:], mode="bilinear")
    return cam / cam.amax(dim=(2, 3), keepdim=True).clamp_min(1e-30)


def torch_occlusion(torch, model, x):
    sides = [slice(start, start + PATCH) for start in range(0, SIDE - PATCH + 1, STRIDE)]
    patches = list(itertools.product(sides, sides))
    total, count = torch.zeros(2, SIDE, SIDE)
    with torch.inference_mode():
        score, target = model(x)[0].max(dim=0)
        for first in range(0, len(patches), OCCLUSION_BATCH):
            some = patches[first : first + OCCLUSION_BATCH]
            batch = torch.cat([x] * len(some))
            for image, (rows, columns) in zip(batch, some, strict=True):
                image[:, rows, columns] = 0
            for patch, fall in zip(some, score - model(batch)[:, target], strict=True):
                total[patch] += fall
                count[patch] += 1
    return total / count


def measure(side, case, budget):
    library = load(side)
    model, x = build(library, "resnet18").eval(), library.randn(IMAGES[case], 3, SIDE, SIDE)
    if side == "tuned":
        model, x = channels_last(library, model.requires_grad_(False), x)
    if side != "convlens":
        method = torch_occlusion if case == "occlusion" else torch_grad_cam
        return {"ms": milliseconds(lambda: method(library, model, x), budget)}
    explain = importlib.import_module("convlens.explain")

    def ours():
        if case == "occlusion":
            return explain.occlusion(model, x, size=PATCH, stride=STRIDE).maps
        return explain.grad_cam(model, x).maps

    return {"ms": milliseconds(ours, budget)}


def row(case, bench):
    names = ("convlens", "default", "tuned")
    sides = {name: call("suites.explain:measure", name, case, bench.budget(2)) for name in names}
    outcomes = bench.alternate(sides)
    ours, default, tuned = (outcomes[name].reported("ms") for name in names)
    return {
        "Case": case,
        "convlens, ms": ours,
        "PyTorch, ms": default,
        "Tuned, ms": tuned,
        "Ratio": default / ours,
        "Ratio to tuned": tuned / ours,
    }


def write_digit(path):
    from PIL import Image

    data = importlib.import_module("convlens.data").load("sample")
    Image.fromarray(data.test.images[0][..., 0]).save(path)
    return {}


def command_row(bench):
    run, digit = bench.new_path(), bench.folder / "digit.png"
    bench.once(convlens("train", "--epochs", "1", "--out", run))
    bench.once(call("suites.explain:write_digit", str(digit)))
    command = convlens("explain", run, digit, "--out", bench.folder / "explained.png")
    outcome = bench.alternate({"convlens": command})["convlens"]
    return {"Command": "convlens explain RUN digit.png", "Seconds": outcome.seconds}


def tables(cases, bench):
    if methods := [case for case in cases if case in IMAGES]:
        note = (
            f"One {SIDE} × {SIDE} image, or 16. Occlusion hides 49 patches. "
            "Tuned PyTorch is channels-last, with frozen weights."
        )
        yield Table("Explaining ResNet-18", (row(case, bench) for case in methods), note=note)
    if "command" in cases:
        note = "The whole process: three heat maps, the feature maps, and writing the picture."
        yield Table("Explaining a digit", [command_row(bench)], note=note)
