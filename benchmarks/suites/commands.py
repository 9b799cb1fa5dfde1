"""Each command as a whole process: on first use, with no compiled kernels, and afterwards."""

from harness import HERE, Table, call, convlens

PHOTO = next((HERE.parent / "src" / "convlens" / "filters" / "photo").glob("*.jpg"))
# RUN is a run of the shipped digits, DIGIT a picture of one, and OUT a path that is free.
COMMANDS = {
    "predict": "predict RUN DIGIT",
    "train": "train --out OUT",
    "evaluate": "evaluate RUN sample",
    "explain": "explain RUN DIGIT --out OUT.png",
    "explore": "explore RUN --save OUT.html",
    "export": "export RUN --out OUT.onnx",
    "inspect": "inspect sample --out OUT.png",
    "summary": "summary vgg16",
    "filter": "filter PHOTO edge --out OUT.png",
    "steps": "steps --out OUT.png",
    "compare": "compare mlp-vs-cnn --out OUT.png",
    "predict-resnet18": "predict resnet18 PHOTO",
    "explain-efficientnet": "explain efficientnet_b0 PHOTO --out OUT.png",
}
CASES = list(COMMANDS)


def save_digit(path):
    from PIL import Image

    from convlens import data

    Image.fromarray(data.load("sample").test.images[0][..., 0]).save(path)


def row(case, files, bench):
    def command(_=None):
        words = [files.get(word, word) for word in COMMANDS[case].split()]
        return convlens(*(str(word).replace("OUT", str(bench.new_path()), 1) for word in words))

    warm = bench.alternate({"warm": command})["warm"]
    # Downloaded weights stay where they are.
    cold = bench.once(command(), XDG_CACHE_HOME=str(bench.new_path()), HF_HUB_CACHE=files["HUB"])
    return {"convlens …": COMMANDS[case], "First use, s": cold.seconds, "Later, s": warm.seconds}


def tables(cases, bench):
    from huggingface_hub.constants import HF_HUB_CACHE

    files = {"RUN": bench.new_path(), "DIGIT": f"{bench.new_path()}.png"}
    files |= {"PHOTO": PHOTO, "HUB": HF_HUB_CACHE}
    bench.once(convlens("train", "--out", files["RUN"]))
    bench.once(call("suites.commands:save_digit", files["DIGIT"]))
    note = "First use has an empty cache folder, so it includes Matplotlib's list of fonts."
    yield Table("Commands", (row(case, files, bench) for case in cases), note)
