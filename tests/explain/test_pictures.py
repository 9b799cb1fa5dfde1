import io
from xml.etree import ElementTree

import numpy as np
import pytest
from lens_nets import images, residual_net
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import convlens
from convlens import explain, models, nn
from convlens.errors import ArgumentError
from convlens.figures import flowcharts
from convlens.figures.drawing import Box

X = images(2, 3, 16, 12)
RESULTS = {
    "overview": lambda model: explain.overview(model, X[0]),
    "batch": lambda model: explain.grad_cam(model, X),
    "maps": lambda model: explain.feature_maps(model, X, "conv"),
    "kernels": lambda model: explain.kernels(model, model.conv),
    "field": lambda model: explain.receptive_field(model, X[0]),
    "patches": lambda model: explain.top_patches(model, X),
    "maximize": lambda model: explain.maximize(model, input_shape=X.shape[1:], steps=2),
    "diagram": lambda model: explain.diagram(model, X.shape[1:]),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_every_result_draws_itself(kind, tmp_path):
    result = RESULTS[kind](residual_net())
    result.save(tmp_path / "new" / "picture.png")
    shown, _ = result._repr_png_()
    assert shown == (tmp_path / "new" / "picture.png").read_bytes()
    assert np.asarray(Image.open(io.BytesIO(shown))).std() > 10


def test_formats_and_names_that_look_like_markup(tmp_path):
    run = convlens.save_run(
        residual_net(), tmp_path / "run", X.shape[1:], classes=["<b>&$x$", *"猫bcd"]
    )
    result = explain.grad_cam(run, X, [0, 1])
    for suffix, start in {
        "pdf": b"%PDF",
        "jpg": b"\xff\xd8",
        "webp": b"RIFF",
        "svg": b"<svg",
    }.items():
        result.save(tmp_path / f"a.{suffix}")
        assert (tmp_path / f"a.{suffix}").read_bytes().startswith(start)
    assert "<b>&$x$" in "".join(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    with pytest.raises(ArgumentError, match="End the name"):
        result.save(tmp_path / "a.txt")


def test_feature_maps_and_kernels_hold_the_numbers():
    model = residual_net().eval()
    maps = explain.feature_maps(model, X[0])
    assert list(maps) == ["stem", "norm", "relu", "conv", "add", "relu#2", "max_pool2d"]
    assert_allclose(maps["relu#2"], model.maps(convlens.tensor(X)).detach()[0], atol=1e-5)
    assert_array_equal(explain.kernels(model), model.stem.weight.detach())


def test_maps_come_with_channels_first_from_inside_a_convnext_block():
    block = nn.Sequential(models.convnext.CNBlock(3, 1.0, 0.0))
    shapes = {maps.shape for maps in explain.feature_maps(block, X[0]).values()}
    assert shapes == {(3, 16, 12), (12, 16, 12)}


def test_maximize_grows_what_a_kernel_looks_for_even_behind_a_shut_relu():
    model = nn.Sequential(nn.Conv2d(3, 2, 1), nn.ReLU())
    weight = convlens.tensor([[1.0, -1, -1], [-1, -1, 1]])[..., None, None]
    model.load_state_dict({"0.weight": weight, "0.bias": convlens.zeros(2)})
    grown = explain.maximize(model, "1", input_shape=(3, 12, 12))
    assert_allclose(np.mean(grown, axis=(2, 3)), [[1, 0, 0], [0, 0, 1]], atol=0.25)
    assert grown.activations.min() > 0.3
    assert_array_equal(grown, explain.maximize(model, "1", input_shape=(3, 12, 12)))


def test_the_diagram_has_shapes_and_skips():
    blocks = explain.diagram(residual_net(), X.shape[1:]).blocks
    assert [(block.title, block.shape, block.sources) for block in blocks[:4]] == [
        ("Input", "3×16×12", ()),
        ("Conv 3×3 /2, BatchNorm, ReLU", "6×8×6", (0,)),
        ("Conv 3×3", "6×8×6", (1,)),
        ("Add, ReLU", "6×8×6", (1, 2)),
    ]


@pytest.mark.parametrize("seed", range(10))
def test_no_line_of_a_flowchart_crosses_a_box(seed):
    dice = np.random.default_rng(seed)
    blocks = [flowcharts.Block("a", "", "", "#eeeeee")]
    for row in range(1, 20):
        sources = set(dice.integers(max(0, row - 4), row, dice.integers(1, 4)).tolist())
        blocks.append(blocks[0]._replace(sources=tuple(sources)))
    shapes = [shape for shape in flowcharts.flowchart(blocks).shapes if isinstance(shape, Box)]
    lines = [shape for shape in shapes if shape.edge == "none"]
    for box in set(shapes) - set(lines):
        for line in lines:
            across = min(box.x + box.width, line.x + line.width) - max(box.x, line.x)
            down = min(box.y + box.height, line.y + line.height) - max(box.y, line.y)
            assert min(across, down) <= 0.5
