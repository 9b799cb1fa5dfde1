import json
from pathlib import Path

import numpy as np
from data_files import noise, write_folders

from convlens.data import contact_sheet, describe, load


def test_describe(tmp_path):
    write_folders(tmp_path, {"cat": 10, "dog": 5})
    (tmp_path / "notes.doc").touch()
    facts = json.loads(json.dumps(describe(load(tmp_path))))
    assert (facts["images"], facts["shape"], facts["value_range"]) == (15, [3, 8, 8], [0, 255])
    assert facts["counts"] == {"cat": 10, "dog": 5}
    folders = [Path(name).parent.name for name in facts["test_names"]]
    assert facts["test_counts"] == {"cat": folders.count("cat"), "dog": 1}
    assert 1 <= folders.count("cat") <= 3
    assert [item["name"] for item in facts["ignored"]] == [str(tmp_path / "notes.doc")]


def test_each_image_on_the_sheet_is_beside_its_own_class():
    images = noise(0, (10, 8, 8)) // 8
    images[5:] += 200
    (axes,) = contact_sheet(load((images, ["dark"] * 5 + ["light"] * 5))).axes
    heights = {text.get_text(): text.get_position()[1] for text in axes.texts}
    assert len(axes.images) == 8
    for image in axes.images:
        *_, bottom, top = image.get_extent()
        assert top < heights["light" if np.mean(image.get_array()) > 100 else "dark"] < bottom
