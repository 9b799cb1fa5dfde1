"""What `convlens train photos.zip` does by default, in PyTorch, for timing as a whole process.

    python benchmarks/peer_transfer.py ../shared/data/ants-bees.zip resnet18 weights.safetensors

The zip holds train/CLASS/ and val/CLASS/ (or test/). The script fits a logistic regression on a
frozen net's features, and leaves out convlens's cross-validation, calibration and report. It is
written to be quick: threads decode the photos, the net is channels-last with its batch norms
folded, features are computed once, and the weights come ready, with torchvision's keys.
"""

import argparse
import io
import json
import math
import sys
import types
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import PurePosixPath

import numpy as np
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

# Beside the CPU build of PyTorch, torchvision's compiled operators do not load.
sys.modules.setdefault("torchvision._meta_registrations", types.ModuleType("unused"))
from torchvision import models  # noqa: E402

LAST_LAYERS = {"resnet18": "fc", "efficientnet_b0": "classifier"}
MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
FEATURE_BATCH = 16
EPOCHS, BATCH_SIZE, LR = 20, 32, 0.3
LENGTH = 5  # of a typical feature vector, once it is scaled


def decode(side, content):
    with Image.open(io.BytesIO(content)) as image:
        image.draft(None, (2 * side, 2 * side))
        upright = ImageOps.exif_transpose(image).convert("RGB")
        return np.asarray(upright.resize((side, side), Image.Resampling.BILINEAR))


def read_parts(path, side):
    """(images, labels) for training and for testing, and the class names."""
    with zipfile.ZipFile(path) as archive, ThreadPoolExecutor(torch.get_num_threads()) as pool:
        names = [PurePosixPath(name) for name in sorted(archive.namelist())]
        names = [name for name in names if name.suffix.lower() in Image.registered_extensions()]
        contents = (archive.read(str(name)) for name in names)
        images = np.stack(list(pool.map(partial(decode, side), contents)))
    classes = sorted({name.parts[-2] for name in names})
    labels = torch.tensor([classes.index(name.parts[-2]) for name in names])
    is_train = torch.tensor([name.parts[-3] == "train" for name in names])
    images = torch.from_numpy(images)
    return (images[is_train], labels[is_train]), (images[~is_train], labels[~is_train]), classes


def frozen_backbone(net, weights):
    with torch.device("meta"):  # no random start for weights that are about to be replaced
        model = getattr(models, net)()
    model.load_state_dict(load_file(weights), assign=True)
    setattr(model, LAST_LAYERS[net], nn.Identity())
    model.eval()
    for parent in list(model.modules()):
        for (name, conv), (norm_name, norm) in list(pairwise(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    return model.to(memory_format=torch.channels_last)


@torch.no_grad()
def features_of(backbone, images):
    # Permuted, (N, H, W, C) pixels are already channels-last.
    batches = images.permute(0, 3, 1, 2).split(FEATURE_BATCH)
    return torch.cat([backbone((batch / 255 - MEAN) / STD) for batch in batches])


def train_head(features, labels, classes):
    head = nn.Linear(features.shape[1], classes)
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    per_epoch = math.ceil(len(labels) / BATCH_SIZE)
    optimizer = torch.optim.SGD(head.parameters(), LR, weight_decay=2 / len(labels))
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LR, total_steps=EPOCHS * per_epoch, anneal_strategy="linear"
    )
    criterion = nn.CrossEntropyLoss()
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(labels)).tensor_split(per_epoch):
            optimizer.zero_grad()
            criterion(head(features[rows]), labels[rows]).backward()
            optimizer.step()
            schedule.step()
    return head


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="a zip of train/ and val/ class folders")
    parser.add_argument("net", choices=LAST_LAYERS)
    parser.add_argument("weights", help="a safetensors file with torchvision's keys")
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--out", help="where to save the trained net, as a run would be saved")
    arguments = parser.parse_args()
    torch.manual_seed(0)

    (images, labels), (test_images, test_labels), classes = read_parts(
        arguments.data, arguments.side
    )
    backbone = frozen_backbone(arguments.net, arguments.weights)
    features = features_of(backbone, images)
    mean = features.mean(dim=0)
    scale = (features - mean).std() * math.sqrt(features.shape[1]) / LENGTH
    head = train_head((features - mean) / scale, labels, len(classes))
    with torch.no_grad():
        head.weight /= scale
        head.bias -= head.weight @ mean
        said = head(features_of(backbone, test_images)).argmax(dim=1)
    if arguments.out:
        setattr(backbone, LAST_LAYERS[arguments.net], head)
        state = backbone.state_dict()
        save_file({key: tensor.contiguous() for key, tensor in state.items()}, arguments.out)
    accuracy = (said == test_labels).float().mean().item()
    counts = {"train_images": len(labels), "test_images": len(test_labels)}
    print(json.dumps({"test_accuracy": accuracy, **counts}))


if __name__ == "__main__":
    main()
