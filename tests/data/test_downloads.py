import hashlib
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from data_files import cifar_bytes, contents, digits, expected, smooth_colours, write_idx

from convlens.data import load, read_named
from convlens.data.readers.downloads import NAMED_SETS
from convlens.errors import DataError

IMAGES, LABELS = digits()


def write_digits(folder, **options):
    write_idx(folder, "train", IMAGES[:50], LABELS[:50], **options)
    return write_idx(folder, "t10k", IMAGES[50:], LABELS[50:], **options)


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """Every named set is served from this folder, on this machine, behind one dead mirror."""
    folder = write_digits(tmp_path / "served")
    with tarfile.open(folder / "cifar-10-binary.tar.gz", "w:gz") as archive:
        for name, labels in (("data_batch_1.bin", [0, 1, 2]), ("test_batch.bin", [2, 1])):
            (tmp_path / name).write_bytes(cifar_bytes(smooth_colours(len(labels)), labels))
            archive.add(tmp_path / name, f"cifar-10-batches-bin/{name}")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    address = f"http://127.0.0.1:{server.server_port}/"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    for name, known in NAMED_SETS.items():
        sums = {f: hashlib.sha256((folder / f).read_bytes()).hexdigest() for f in known.checksums}
        local = replace(known, mirrors=(f"{address}gone/", address), checksums=sums)
        monkeypatch.setitem(NAMED_SETS, name, local)
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    yield folder
    server.shutdown()
    thread.join()
    server.server_close()


def test_a_set_is_downloaded_once(served):
    assert contents(load("mnist", root="root")) == expected(IMAGES, LABELS)
    for file in served.iterdir():
        file.unlink()
    images, labels, classes = read_named("mnist", "root", train=False)
    assert np.array_equal(images[..., 0], IMAGES[50:])
    assert (labels.tolist(), len(classes)) == (LABELS[50:].tolist(), 10)


def test_fashion_and_cifar_have_their_class_names():
    assert load("fashion-mnist", root="root").classes[1] == "Trouser"
    images, labels, classes = read_named("cifar10", "root", train=False, download=True)
    assert np.array_equal(images, smooth_colours(2))
    assert [classes[label] for label in labels] == ["bird", "automobile"]
    assert len(load("cifar10", root="root").train) == 3


@pytest.mark.parametrize("fault", ["wrong checksum", "could not be downloaded"])
def test_a_failure_keeps_nothing_and_says_what_to_do(served, tmp_path, fault):
    file = served / "train-images-idx3-ubyte.gz"
    file.write_bytes(b"<html>") if fault == "wrong checksum" else file.unlink()
    with pytest.raises(DataError, match=f"(?s){fault}.*By hand.*MNIST"):
        load("mnist", root="root")
    assert not [path for path in (tmp_path / "root").rglob("*") if path.is_file()]


@pytest.mark.parametrize("place", ["root/MNIST/raw", "root/mnist", "root"])
def test_files_supplied_by_hand_are_not_checksummed(tmp_path, place):
    write_digits(tmp_path / place, ending="-ubyte")
    assert len(read_named("mnist", "root", download=True)[0]) == 50
    assert not list((tmp_path / "root").rglob("*.gz"))
    with pytest.raises(DataError, match="download=True"):
        read_named("fashion-mnist", "root")


def test_a_folder_here_comes_before_a_download(tmp_path):
    write_idx(tmp_path / "mnist", "train", IMAGES[:30], LABELS[:30])
    assert len(contents(load("mnist", root="root"))) == 30
