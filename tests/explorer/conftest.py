import pytest

import convlens
from convlens.explorer.opening import open_network
from convlens.explorer.server import serving


@pytest.fixture(scope="session")
def digit_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explorer") / "run"
    return convlens.fit(None, "sample", epochs=2, augment=True, out=folder, verbose=False)


@pytest.fixture(scope="session")
def network(digit_run):
    return open_network(str(digit_run.path))


@pytest.fixture(scope="session")
def address(network):
    with serving(network) as address:
        yield address


@pytest.fixture(scope="session")
def photo_of_a_seven(tmp_path_factory):
    """Dark ink on paper, off centre, and stored on its side as phones store it."""
    from PIL import Image, ImageDraw

    photo = Image.new("RGB", (1200, 1600), (226, 221, 208))
    ImageDraw.Draw(photo).line([(250, 400), (650, 390), (420, 1050)], (30, 30, 70), 36, "curve")
    exif = Image.Exif()
    exif[0x0112] = 6
    path = tmp_path_factory.mktemp("photos") / "seven.jpg"
    photo.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)
    return path
