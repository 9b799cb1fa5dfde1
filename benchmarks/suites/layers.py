"""Each kind of layer alone, at a small and a large size, beside PyTorch."""

from collections.abc import Callable
from typing import NamedTuple

import libraries
from harness import Table, call
from worker import milliseconds

IMAGES = (64, 16, 14, 14), (16, 64, 56, 56)
SIGNALS = (64, 16, 128), (16, 64, 2048)
ROWS = (64, 128), (1024, 1024)
SCORES = (64, 10), (512, 1000)


class Layer(NamedTuple):
    build: Callable  # takes `nn` and the input's channels
    shapes: tuple = IMAGES
    target: str | None = None  # of a loss: "labels" or "values"


LAYERS = {
    "conv-3x3": Layer(lambda nn, c: nn.Conv2d(c, c, 3, padding=1)),
    "conv-1x1": Layer(lambda nn, c: nn.Conv2d(c, 2 * c, 1)),
    "conv-5x5": Layer(lambda nn, c: nn.Conv2d(c, c, 5, padding=2)),
    "conv-strided": Layer(lambda nn, c: nn.Conv2d(c, 2 * c, 3, stride=2, padding=1)),
    "conv-dilated": Layer(lambda nn, c: nn.Conv2d(c, c, 3, padding=2, dilation=2)),
    "conv-grouped": Layer(lambda nn, c: nn.Conv2d(c, c, 3, padding=1, groups=4)),
    "conv-depthwise": Layer(lambda nn, c: nn.Conv2d(c, c, 3, padding=1, groups=c)),
    "conv-reflected": Layer(lambda nn, c: nn.Conv2d(c, c, 3, padding=1, padding_mode="reflect")),
    "conv-transposed": Layer(lambda nn, c: nn.ConvTranspose2d(c, c // 2, 4, stride=2, padding=1)),
    "conv-1d": Layer(lambda nn, c: nn.Conv1d(c, c, 5, padding=2), SIGNALS),
    "linear": Layer(lambda nn, c: nn.Linear(c, c), ROWS),
    "max-pool": Layer(lambda nn, c: nn.MaxPool2d(2)),
    "max-pool-3x3": Layer(lambda nn, c: nn.MaxPool2d(3, 2, 1)),
    "max-pool-1d": Layer(lambda nn, c: nn.MaxPool1d(2), SIGNALS),
    "avg-pool": Layer(lambda nn, c: nn.AvgPool2d(2)),
    "avg-pool-1d": Layer(lambda nn, c: nn.AvgPool1d(2), SIGNALS),
    "global-avg-pool": Layer(lambda nn, c: nn.AdaptiveAvgPool2d(1)),
    "adaptive-avg-pool": Layer(lambda nn, c: nn.AdaptiveAvgPool2d(6)),
    "adaptive-max-pool": Layer(lambda nn, c: nn.AdaptiveMaxPool2d(6)),
    "upsample-nearest": Layer(lambda nn, c: nn.Upsample(scale_factor=2)),
    "upsample-bilinear": Layer(lambda nn, c: nn.Upsample(scale_factor=2, mode="bilinear")),
    "batch-norm": Layer(lambda nn, c: nn.BatchNorm2d(c)),
    "batch-norm-1d": Layer(lambda nn, c: nn.BatchNorm1d(c), ROWS),
    "layer-norm": Layer(lambda nn, c: nn.LayerNorm(c), ROWS),
    "local-response-norm": Layer(lambda nn, c: nn.LocalResponseNorm(5)),
    "relu": Layer(lambda nn, c: nn.ReLU()),
    "leaky-relu": Layer(lambda nn, c: nn.LeakyReLU()),
    "sigmoid": Layer(lambda nn, c: nn.Sigmoid()),
    "tanh": Layer(lambda nn, c: nn.Tanh()),
    "gelu": Layer(lambda nn, c: nn.GELU()),
    "silu": Layer(lambda nn, c: nn.SiLU()),
    "softmax": Layer(lambda nn, c: nn.Softmax(1), SCORES),
    "log-softmax": Layer(lambda nn, c: nn.LogSoftmax(1), SCORES),
    "dropout": Layer(lambda nn, c: nn.Dropout()),
    "dropout-2d": Layer(lambda nn, c: nn.Dropout2d()),
    "cross-entropy": Layer(lambda nn, c: nn.CrossEntropyLoss(), SCORES, "labels"),
    "nll": Layer(lambda nn, c: nn.NLLLoss(), SCORES, "labels"),
    "mse": Layer(lambda nn, c: nn.MSELoss(), SCORES, "values"),
    "l1": Layer(lambda nn, c: nn.L1Loss(), SCORES, "values"),
    "bce": Layer(lambda nn, c: nn.BCELoss(), SCORES, "values"),
    "bce-with-logits": Layer(lambda nn, c: nn.BCEWithLogitsLoss(), SCORES, "values"),
}
CASES = list(LAYERS)
PASSES = ("forward", "both passes")


def time_layer(torch, layer, shape, budget):
    module = layer.build(torch.nn, shape[1])
    if layer.target is None:
        inputs = [torch.randn(*shape)]
    elif layer.target == "labels":
        inputs = [torch.randn(*shape), torch.randint(0, shape[1], shape[:1])]
    else:
        inputs = [torch.rand(*shape), torch.rand(*shape)]
    inputs[0].requires_grad_()
    upstream = torch.randn(tuple(module(*inputs).shape))

    def both_passes():
        inputs[0].grad = None
        module.zero_grad()
        module(*inputs).backward(upstream)

    return milliseconds(lambda: module(*inputs), budget), milliseconds(both_passes, budget)


def measure(side, names, budget):
    torch = libraries.load(side)
    times = {}
    for name in names:
        for shape in LAYERS[name].shapes:
            measured = time_layer(torch, LAYERS[name], shape, budget)
            for passes, time in zip(PASSES, measured, strict=True):
                times[f"{name} {shape} {passes}"] = time
    return times


def row(name, shape, outcomes):
    cells = {"Layer": name, "Input": "×".join(map(str, shape))}
    for passes in PASSES:
        ours, theirs = (runs.reported(f"{name} {shape} {passes}") for runs in outcomes.values())
        cells[f"convlens {passes}, ms"] = ours
        cells[f"PyTorch {passes}, ms"] = theirs
        cells[f"Ratio, {passes}"] = theirs / ours
    return cells


def tables(cases, bench):
    budget = bench.budget(0.03)
    sides = ("convlens", "PyTorch")
    outcomes = bench.alternate({s: call("suites.layers:measure", s, cases, budget) for s in sides})
    rows = [row(name, shape, outcomes) for name in cases for shape in LAYERS[name].shapes]
    note = "Both libraries get contiguous channels-first tensors, and the input wants a gradient."
    yield Table("Layers alone", rows, note)
