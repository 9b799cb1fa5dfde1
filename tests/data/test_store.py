import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from data_files import contents, digits, write_folders

from convlens.data import DiskImages, Preprocessing, describe, limits, load, store
from convlens.errors import DataError

IMAGES, LABELS = digits(200)


@pytest.fixture
def little_memory(monkeypatch, tmp_path):
    def shrink():
        monkeypatch.setattr(limits, "MEMORY_BYTES", 1000)
        monkeypatch.setattr(limits, "BLOCK_BYTES", 20_000)
        monkeypatch.setattr(store, "cache_folder", lambda: tmp_path / "cache")

    return shrink


def test_images_on_disk_index_as_an_array_does(little_memory):
    in_memory = load((IMAGES, LABELS))
    little_memory()
    data = load((IMAGES, LABELS))
    on_disk, array = data.train.images, in_memory.train.images
    assert isinstance(on_disk, DiskImages)
    assert on_disk.shape == array.shape
    for index in (3, -1, slice(5, 50, 7), np.array([9, 2, 9]), data.train.labels == 4, slice(0)):
        assert np.array_equal(on_disk[index], array[index])
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(on_disk.__getitem__, range(len(array)))), array)
    assert describe(data) == describe(in_memory)
    assert Preprocessing.from_images(on_disk).shape == (1, 28, 28)


def test_folders_on_disk_leave_no_file_behind(little_memory, tmp_path):
    folder = write_folders(tmp_path / "set", {"a": 9, "b": 9})
    right = contents(load(folder))
    little_memory()
    data = load(folder)
    assert isinstance(data.test.images, DiskImages)
    assert contents(data) == right
    del data
    assert not list((tmp_path / "cache").iterdir())


def test_a_large_file_is_never_whole_in_memory(little_memory, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (600, 64, 64, 3), np.uint8)
    np.savez(tmp_path / "d.npz", images=images, labels=np.arange(600) % 2)
    load((IMAGES, LABELS))  # imports are not the data's memory
    little_memory()
    tracemalloc.start()
    try:
        load(tmp_path / "d.npz").train.images[np.arange(0, 480, 40)]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < images.nbytes / 4


def test_a_cache_that_cannot_be_written_is_explained(little_memory, tmp_path):
    little_memory()
    (tmp_path / "cache").touch()
    with pytest.raises(DataError, match="smaller --size"):
        load((IMAGES, LABELS))
