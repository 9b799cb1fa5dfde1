import pytest
from hypothesis import given
from hypothesis import strategies as st

import convlens
from convlens import models
from convlens.cli.options import MODEL_HELP
from convlens.errors import ArgumentError, ShapeError, UnsupportedError
from convlens.models.catalog import BUILT_IN, SMALL_NETS
from convlens.models.user_file import model_from_file
from convlens.runs.saving import inspect_outputs


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("mlp", 785 * 32 + 33 * 16 + 17 * 10),
        ("one-block", 80 + 1569 * 10),
        ("two-block", 160 + 145 * 32 + 1569 * 10),
        ("lenet5", 61_706),
        ("bn-cnn", 320 + 289 * 64 + 577 * 128 + 2 * (32 + 64 + 128) + 129 * 256 + 257 * 10),
    ],
)
def test_parameters(name, parameters):
    build, shape = BUILT_IN[name]
    assert sum(parameter.numel() for parameter in build(shape, 10).parameters()) == parameters


@pytest.mark.parametrize("name", BUILT_IN)
def test_is_in_the_help(name):
    assert name.removesuffix("_bn") in MODEL_HELP


@pytest.mark.parametrize("name", SMALL_NETS)
def test_runs_on_its_usual_input(name):
    build, shape = BUILT_IN[name]
    assert build(shape, 10)(convlens.randn(3, *shape)).shape == (3, 10)


@pytest.mark.parametrize("name", SMALL_NETS)
@given(st.sampled_from([1, 3]), st.integers(16, 70), st.integers(16, 70), st.integers(2, 30))
def test_fits_any_shape_and_class_count(name, channels, height, width, classes):
    shape = (channels, height, width)
    assert inspect_outputs(BUILT_IN[name].build(shape, classes), shape)[0] == classes


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 8, 8), (3, 2, 300), (3, 224, 224)])
def test_photo_cnn_takes_every_size(shape):
    assert inspect_outputs(models.photo_cnn(shape, 4), shape)[0] == 4


def test_images_that_are_too_small():
    with pytest.raises(ShapeError, match="lenet5 needs images of at least 16 × 16"):
        models.lenet5((1, 15, 40))


def test_a_torchvision_name_says_that_it_is_lacking():
    with pytest.raises(UnsupportedError, match=r"lacks models\.inception_v3"):
        models.inception_v3()


SOURCE = """
from convlens import nn

class Net(nn.Module):
    def __init__(self, num_classes=10):
        super().__init__()
        self.fc = nn.Linear(4, num_classes)

def sized(input_shape, num_classes):
    return nn.Linear(input_shape[2], num_classes)

def needy(width): ...

ready = nn.Linear(5, 6)
number = 3

if __name__ == "__main__":
    raise SystemExit("the training script ran")
"""


@pytest.mark.parametrize(("name", "shape"), [("Net", (7, 4)), ("sized", (7, 9)), ("ready", (6, 5))])
def test_model_from_a_file(tmp_path, name, shape):
    (tmp_path / "net.py").write_text(SOURCE)
    model = model_from_file(f"{tmp_path}/net.py:{name}", (1, 8, 9), 7)
    assert next(model.parameters()).shape == shape


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("net.py:Nope", "defines nothing called Nope"),
        ("net.py", r"needs a model's name.\n.*net.py:"),
        ("net.py:needy", "missing a required argument: 'width'"),
        ("net.py:number", "a model is an nn.Module"),
        ("gone.py:Net", "no model file"),
        ("broken.py:Net", "not valid Python.*line 1"),
    ],
)
def test_mistakes_in_naming_a_file(tmp_path, spec, message):
    (tmp_path / "net.py").write_text(SOURCE)
    (tmp_path / "broken.py").write_text("class (")
    with pytest.raises(ArgumentError, match=message):
        model_from_file(f"{tmp_path}/{spec}", (1, 8, 8), 2)
