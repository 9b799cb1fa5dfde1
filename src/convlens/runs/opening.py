"""What MODEL means: a built-in name, `file.py:Name`, a run or an ONNX file, and its weights."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import convlens.data
from convlens import nn
from convlens.autograd import Tensor, serialization
from convlens.data import Preprocessing
from convlens.data.preprocessing import plain_pixels
from convlens.data.reading import Crop
from convlens.errors import ArgumentError, ShapeError
from convlens.graph.operation import Shape
from convlens.interop import from_onnx
from convlens.models.catalog import BUILT_IN, IMAGENET_NETS, usual_spelling
from convlens.models.pretrained import count_classes
from convlens.models.pretrained import read_weights as read_classic_weights
from convlens.models.published import CLASSES, MEAN, PUBLISHED, STD, imagenet_classes
from convlens.models.user_file import model_from_file, names_a_file
from convlens.runs.folder import WEIGHTS, is_finished
from convlens.runs.onnx_runs import names_onnx, open_onnx
from convlens.runs.progress import Progress
from convlens.runs.run import Run
from convlens.runs.saving import checked_image_shape, class_names, count_outputs, load_run

File = str | os.PathLike[str]
Result = TypeVar("Result")
DEFAULT_SHAPE = (1, 28, 28)
DEFAULT_CLASSES = 10


def names_a_run(spec: str) -> bool:
    """False for a built-in name or a Python file. Raises if it names nothing."""
    if spec in BUILT_IN or names_a_file(spec):
        return False
    if names_onnx(spec):
        return True
    if not Path(spec).exists():
        raise ArgumentError(
            f"There is no run or built-in model called {spec}.\n"
            f"  Give a run folder, an .onnx file, file.py:Name, or one of {', '.join(BUILT_IN)}."
        )
    if Path(spec).is_file():
        raise ArgumentError(
            f"{spec} is a file, and a run is a folder.\n  Name the run's folder. If these are "
            "weights, name their model and add them with --weights."
        )
    return True


def build_model(spec: str, shape: Shape, num_classes: int) -> nn.Module:
    """A new model from a built-in name or from `file.py:Name`."""
    if spec not in BUILT_IN:
        return model_from_file(spec, shape, num_classes)
    if len(shape) != 3:
        raise ShapeError(f"{spec} takes images of channels x height x width, such as 1x28x28.")
    return BUILT_IN[spec].build(shape, num_classes)


def spelled_out(spec: str) -> str:
    """`convnext-tiny` means `convnext_tiny`, unless there is a folder of that name."""
    return spec if Path(spec).exists() else usual_spelling(spec)


def weights_file(path: File) -> Path:
    """The file itself, or that of a run's folder."""
    file = Path(path) / WEIGHTS if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise ArgumentError(f"There is no file of weights at {file}.\n  Check the path.")
    return file


def read_weights(path: File) -> Mapping[str, Any]:
    """A state dict from a file, or from a run's folder."""
    file = weights_file(path)
    weights = serialization.load(file)
    if not isinstance(weights, Mapping):
        raise ArgumentError(
            f"{file} holds a {type(weights).__name__}, not a state dict.\n"
            "  Write it with convlens.save(model.state_dict(), path)."
        )
    return weights


def open_trained(spec: str, weights: File | None = None, shape: Shape | None = None) -> Run:
    """A model that can predict. One that has not been trained is refused."""
    spec = spelled_out(spec)
    if _is_run(spec, weights):
        run = open_run(spec, weights, shape)
        _require_own_shape(run, shape)
        return run
    if weights is None and spec not in PUBLISHED:
        others = f" These have pretrained weights: {', '.join(PUBLISHED)}."
        raise ArgumentError(
            f"{spec} has not been trained, so its answers would be noise.\n"
            f"  Train it with `convlens train DATA --model {spec}` and name the run that makes, "
            f"or add --weights FILE.{others if spec in IMAGENET_NETS else ''}"
        )
    if weights is None:
        return _imagenet_run(
            spec, IMAGENET_NETS[spec]("DEFAULT").eval(), shape or _usual_shape(spec)
        )
    if home := home_of(weights):
        _require_own_shape(home, shape)
        model = _with_weights(spec, weights, home.input_shape)
        return Run(model, home.classes, home.preprocessing, trained_on=home.trained_on)
    shape = checked_image_shape(shape or _usual_shape(spec))
    with _naming_input(shape):
        model = _with_weights(spec, weights, shape)
        classes = class_names(None, count_outputs(model, shape))
    if spec in IMAGENET_NETS and shape[0] == 3:
        Progress().say(
            f"{spec} has the weights of {weights}. It gets {_written(shape)} images, normalised as "
            "ImageNet's. If it was trained on others, make a run of it with convlens.save_run."
        )
        return _imagenet_run(spec, model, shape)
    Progress().say(
        f"Weights say nothing of their input, so the model gets {_written(shape)} images with "
        "pixels of 0 to 1. If it was trained on others, make a run of it with convlens.save_run."
    )
    return Run(model, classes, plain_pixels(shape))


def _imagenet_run(spec: str, model: nn.Module, shape: Shape) -> Run:
    shape = checked_image_shape(shape)
    with _naming_input(shape):
        outputs = count_outputs(model, shape)
    classes = imagenet_classes() if outputs == CLASSES else class_names(None, outputs)
    weights = PUBLISHED.get(spec) if outputs == CLASSES else None
    crop = Crop(weights.crop, weights.interpolation) if weights else None
    return Run(model, classes, Preprocessing(shape, MEAN, STD, crop=crop))


def open_to_evaluate(
    spec: str, data: Any, weights: File | None, shape: Shape | None, **reading: Any
) -> Run:
    """As `open_trained`, but bare weights take their input's shape and classes from the data."""
    spec = spelled_out(spec)
    if _is_run(spec, weights) or weights is None or home_of(weights):
        run = open_trained(spec, weights, shape)
        if lacks_class_names(run):
            name_classes(run, convlens.data.load(data, shape=run.input_shape, **reading).classes)
        return run
    if spec in IMAGENET_NETS:
        shape = shape or _usual_shape(spec)
    wanted = None if shape is None else checked_image_shape(shape)
    loaded = convlens.data.load(data, shape=wanted, **reading)
    run = open_trained(spec, weights, loaded.shape)
    name_classes(run, loaded.classes)
    return run


def lacks_class_names(run: Run) -> bool:
    """True of another tool's ONNX file, whose outputs are only numbered."""
    return names_onnx(str(run.path)) and run.classes == class_names(None, len(run.classes))


def name_classes(run: Run, names: list[str]) -> None:
    if not set(names) <= set(run.classes):
        run.classes = class_names(names, len(run.classes))


def open_to_look(spec: str, weights: File | None, shape: Shape | None) -> tuple[Run, bool]:
    """A model to look inside, and whether it has been trained. A new one has random weights."""
    spec = spelled_out(spec)
    if _is_run(spec, weights) or weights is not None or spec in PUBLISHED:
        return open_trained(spec, weights, shape), True
    shape = checked_image_shape(shape or _usual_shape(spec))
    with _naming_input(shape):
        model = build_model(spec, shape, CLASSES if spec in IMAGENET_NETS else DEFAULT_CLASSES)
        classes = class_names(None, count_outputs(model, shape))
    return Run(model, classes, plain_pixels(shape)), False


def describe_model(
    spec: str, weights: File | None, shape: Shape | None, describe: Callable[[Any, Shape], Result]
) -> Result:
    """`describe(model, shape)` for MODEL, whose weights need not mean anything."""
    spec = spelled_out(spec)
    if names_onnx(spec) and weights is None:  # it need not be a classifier of images
        model = from_onnx(spec, shape)
        return describe(model, model.input_shape)
    if _is_run(spec, weights):
        run = open_trained(spec, weights, shape)
        return describe(run.model, run.input_shape)
    home = home_of(weights) if weights else None
    shape = shape or (home.input_shape if home else _usual_shape(spec))
    with _naming_input(shape):
        if weights:
            return describe(_with_weights(spec, weights, shape), shape)
        if spec in IMAGENET_NETS:
            with nn.init.without_random_draws():
                return describe(build_model(spec, shape, CLASSES), shape)
        return describe(build_model(spec, shape, DEFAULT_CLASSES), shape)


def _is_run(spec: str, weights: File | None) -> bool:
    """A run that bears a built-in's name, as after `--model mlp --out mlp`, is the trained one."""
    return names_a_run(spec) or (weights is None and is_finished(Path(spec)))


def open_run(spec: str, weights: File | None = None, shape: Shape | None = None) -> Run:
    """A run's folder, or an ONNX file, which may leave its input's `shape` open."""
    run = open_onnx(Path(spec), shape) if names_onnx(spec) else load_run(spec)
    if weights is not None:
        run.model.load_state_dict(read_weights(weights))
    return run


def home_of(weights: File) -> Run | None:
    """The run that these are the weights of, which knows their input and their classes."""
    folder = Path(weights).parent if Path(weights).name == WEIGHTS else Path(weights)
    return load_run(folder) if is_finished(folder) else None


def _with_weights(spec: str, weights: File, shape: Shape) -> nn.Module:
    if spec in IMAGENET_NETS:
        return _classic_with_weights(spec, weights, shape)
    state = read_weights(weights)
    model = build_model(spec, shape, DEFAULT_CLASSES)
    # The model's last tensor belongs to its last layer, so the stored one counts the classes.
    last = state.get(next(reversed(model.state_dict()), ""))
    if isinstance(last, Tensor) and last.shape and last.shape[0] != DEFAULT_CLASSES:
        model = build_model(spec, shape, last.shape[0])
    model.load_state_dict(state)
    return model.eval()


def _classic_with_weights(spec: str, weights: File, shape: Shape) -> nn.Module:
    state = read_classic_weights(weights_file(weights))
    with nn.init.without_random_draws():
        classes = count_classes(build_model(spec, shape, CLASSES), state)
        model = build_model(spec, shape, classes or CLASSES)
    model.load_state_dict(state)
    return model.eval()


def _usual_shape(spec: str) -> Shape:
    return BUILT_IN[spec].usual_shape if spec in BUILT_IN else DEFAULT_SHAPE


@contextmanager
def _naming_input(shape: Shape) -> Iterator[None]:
    try:
        yield
    except ShapeError as error:
        error.args = (f"{error}\n  The input was taken as {_written(shape)}: --input changes it.",)
        raise


def _require_own_shape(run: Run, shape: Shape | None) -> None:
    if shape not in (None, run.input_shape):
        own = _written(run.input_shape)
        raise ShapeError(f"{run.path} was saved for an input of {own}.\n  Leave out --input.")


def _written(shape: Shape) -> str:
    return "x".join(map(str, shape))
