"""ResNet-18 after a journey through another tool, beside the built-in one."""

from harness import Table, call
from worker import milliseconds

CASES = ["from-onnx", "from-torch", "from-pytorch-onnx"]
TITLES = {
    "from-onnx": "to_onnx, then from_onnx",
    "from-torch": "to_torch, then from_torch",
    "from-pytorch-onnx": "to_torch, PyTorch's ONNX exporter, then from_onnx",
}
BATCH_SIZES = (1, 16)


def convert(case, shape, folder):
    """In a process of its own, so that PyTorch's threads are not there during the timing."""
    import convlens
    from convlens import interop

    model = convlens.models.resnet18().eval()
    if case == "from-onnx":
        interop.to_onnx(model, shape, f"{folder}.onnx")
    elif case == "from-torch":
        convlens.save_run(interop.from_torch(interop.to_torch(model, shape), shape), folder, shape)
    else:
        import torch

        module, example = interop.to_torch(model, shape), (torch.zeros(1, *shape),)
        torch.onnx.export(module, example, f"{folder}.onnx", verbose=False)


def measure(case, shape, folder, budget):
    import convlens
    from convlens import interop

    if case == "built-in":
        model = convlens.models.resnet18().eval()
    elif case == "from-torch":
        model = convlens.load_run(folder).model
    else:
        model = interop.from_onnx(f"{folder}.onnx")
    times = {}
    with convlens.no_grad():
        for size in BATCH_SIZES:
            images = convlens.randn(size, *shape)
            times[str(size)] = milliseconds(lambda images=images: model(images).numpy(), budget)
    return times


def tables(cases, bench):
    side = 32 if bench.quick else 224
    shape, budget = [3, side, side], bench.budget(1.0)
    folders = {case: str(bench.new_path()) for case in ["built-in", *cases]}
    for case in cases:
        bench.once(call("suites.interop:convert", case, shape, folders[case]))
    outcomes = bench.alternate(
        {
            case: call("suites.interop:measure", case, shape, folder, budget)
            for case, folder in folders.items()
        }
    )
    rows = []
    for case in cases:
        for size in BATCH_SIZES:
            ours, imported = (outcomes[name].reported(str(size)) for name in ("built-in", case))
            times = {"Built-in, ms": ours, "Imported, ms": imported, "Ratio": ours / imported}
            rows.append({"Route": TITLES[case], "Batch": size, **times})
    note = (
        f"Inference on {side} × {side} images. Above 1, the imported net is faster. "
        "PyTorch's exporter folds each batch norm into its convolution."
    )
    yield Table("An imported ResNet-18", rows, note)
