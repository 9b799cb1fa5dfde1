"""A run as an ONNX file, and an ONNX file as a run."""

from pathlib import Path

from convlens.data.preprocessing import plain_pixels
from convlens.graph.operation import Shape
from convlens.interop import to_onnx
from convlens.interop.extras import require_extra
from convlens.models.imagenet import imagenet_classes_for, imagenet_preprocessing
from convlens.runs.calibrated_model import Calibrated
from convlens.runs.progress import Progress
from convlens.runs.run import Run
from convlens.runs.saving import checked_image_shape, class_names, inspect_outputs


def names_onnx(spec: str) -> bool:
    return spec.lower().endswith(".onnx") and not Path(spec).is_dir()


def open_onnx(path: Path, shape: Shape | None = None) -> Run:
    """Only convlens's own files tell their classes and what their input has been through."""
    require_extra("onnx", "Reading ONNX")
    from convlens.interop.onnx.importer import import_file

    model, classes, preprocessing = import_file(path, shape)
    shape = checked_image_shape(model.input_shape)
    outputs, kind = inspect_outputs(model, shape)
    if preprocessing is None:
        if shape[0] == 3 and classes is None and (classes := imagenet_classes_for(outputs)):
            guess = "it is taken for an ImageNet net, with those classes and that normalisation"
            preprocessing = imagenet_preprocessing(shape)
        else:
            guess = "it gets pixels of 0 to 1"
            preprocessing = plain_pixels(shape)
        Progress().say(
            f"{path} does not say how its images were prepared, so {guess}. If that is wrong, "
            "make a run of it with convlens.interop.from_onnx and convlens.save_run."
        )
    return Run(model, class_names(classes, outputs), preprocessing, path, output_kind=kind)


def export_run(run: Run, path: Path) -> None:
    model = Calibrated(run) if run.calibration else run.model
    to_onnx(model, run.input_shape, path, preprocessing=run.preprocessing, classes=run.classes)
