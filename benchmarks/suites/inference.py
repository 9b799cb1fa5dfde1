"""The forward pass in evaluation mode, beside PyTorch, ONNX Runtime and OpenVINO, in float32."""

import hashlib
import os
import statistics
import sys
import tempfile
from pathlib import Path

import libraries
from harness import HERE, Table, call, least
from nets import IMAGENET, NETS
from worker import cores, milliseconds

CASES = [*NETS, *IMAGENET]


def onnx_file(name):
    """Exports take a while, so they are kept until the nets' definitions change."""
    own = hashlib.sha256((HERE / "nets.py").read_bytes()).hexdigest()[:12]
    version = "torchvision" if name in IMAGENET else own
    return Path(tempfile.gettempdir()) / f"convlens-onnx-{os.getuid()}" / f"{name}-{version}.onnx"


def export(names):
    torch = libraries.load("pytorch")
    for name in names:
        path = onnx_file(name)
        path.parent.mkdir(exist_ok=True)
        model = libraries.build(torch, name).eval()
        images = torch.randn(2, *libraries.batch_shape(name)[1:])
        partial = path.with_suffix(".partial")
        options = {"input_names": ["images"], "dynamic_axes": {"images": {0: "batch"}}}
        torch.onnx.export(model, (images,), partial, dynamo=False, **options)
        partial.rename(path)


def on_library(side, name, batches):
    torch = libraries.load(side)
    model = libraries.build(torch, name).eval()
    for batch in batches:
        images = torch.from_numpy(batch)
        if side != "convlens":
            model, images = libraries.channels_last(torch, model, images)
        with torch.no_grad() if side == "convlens" else torch.inference_mode():
            yield lambda model=model, images=images: model(images).numpy()


def on_onnx_runtime(side, name, batches):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    for batch in batches:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores()
        options.add_free_dimension_override_by_name("batch", len(batch))
        session = onnxruntime.InferenceSession(onnx_file(name), options, ["CPUExecutionProvider"])
        yield lambda session=session, batch=batch: session.run(None, {"images": batch})


def on_openvino(side, name, batches):
    sys.modules["openvino_telemetry"] = None  # or importing OpenVINO reports to its makers
    import openvino

    core = openvino.Core()
    model = core.read_model(onnx_file(name))
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # left alone, it picks bfloat16 where it can
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": cores(),
        "ENABLE_HYPER_THREADING": True,
    }
    for batch in batches:
        model.reshape(list(batch.shape))
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        request.set_input_tensor(openvino.Tensor(batch, shared_memory=True))
        yield lambda request=request: request.infer(share_outputs=True)


# Each gives, for every batch in turn, a function that runs the net on it.
SIDES = {
    "convlens": on_library,
    "PyTorch": on_library,
    "ONNX Runtime": on_onnx_runtime,
    "OpenVINO": on_openvino,
}


def batch_sizes(name):
    return 1, libraries.batch_shape(name)[0]


def measure(side, names, budget):
    import numpy as np

    random = np.random.default_rng(0)
    times = {}
    for name in names:
        image = libraries.batch_shape(name)[1:]
        batches = [random.standard_normal((size, *image), np.float32) for size in batch_sizes(name)]
        for batch, forward in zip(batches, SIDES[side](side, name, batches), strict=True):
            times[f"{name} {len(batch)}"] = milliseconds(forward, budget)
    return times


def row(name, size, outcomes):
    times = {side: runs.reported(f"{name} {size}") for side, runs in outcomes.items()}
    runtime = least([times["ONNX Runtime"], times["OpenVINO"]])
    return {
        "Net": name,
        "Batch": size,
        **{f"{side}, ms": time for side, time in times.items()},
        "Ratio to PyTorch": times["PyTorch"] / times["convlens"],
        "Ratio to the faster runtime": runtime / times["convlens"],
    }


def tables(cases, bench):
    if missing := [name for name in cases if not onnx_file(name).exists()]:
        bench.once(call("suites.inference:export", missing))
    budget = bench.budget(0.25)
    sides = {side: call("suites.inference:measure", side, cases, budget) for side in SIDES}
    outcomes = bench.alternate(sides)
    for position, title in enumerate(["Inference of one image", "Inference of a batch"]):
        rows = [row(name, batch_sizes(name)[position], outcomes) for name in cases]
        mean = statistics.geometric_mean(cells["Ratio to the faster runtime"] for cells in rows)
        note = (
            "All in float32. PyTorch is channels-last. The runtimes run PyTorch's ONNX export with "
            f"a fixed batch size. The geometric mean of the last column is {mean:.2f}."
        )
        yield Table(title, rows, note)
