"""What a run keeps of how its data was read."""

import pytest
from data_files import write_folders

from convlens import fit, load_run
from convlens.data import load
from convlens.training.job import default_shape


@pytest.mark.parametrize("given", [str, load])
def test_a_run_stores_a_path_that_resolves_from_any_folder(tmp_path, monkeypatch, given):
    write_folders(tmp_path / "pets", {"cat": 5, "dog": 5})
    monkeypatch.chdir(tmp_path)
    fit("mlp", given("pets"), epochs=1, out="run")
    assert load_run("run").data["source"] == str((tmp_path / "pets").resolve())


def test_the_shape_that_train_reads_at_can_be_asked_for(tmp_path):
    photos = write_folders(tmp_path / "photos", {"cat": 2, "dog": 2}, (100, 120, 3))
    assert default_shape(photos, {}) == (3, 224, 224)
    assert default_shape(photos, {"size": 32}) is None
    assert default_shape("sample", {}) is None
