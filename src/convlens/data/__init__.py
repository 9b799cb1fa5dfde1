"""Users' files as arrays.

load(source, *, size, seed, encoding, skip_bad, label_column, pixel_order, root, progress)
    -> Data, with .train and .test (Part), .classes, .shape, .split, .ignored, .notices
load_test(source, preprocessing, classes, *, trained_on=None, encoding, skip_bad, ...)
    -> Data whose .test is what a trained model is scored on, labelled by `classes`;
    `trained_on` is the training data's `.train.fingerprints`
Preprocessing.from_images(data.train.images); preprocessing(uint8 NHWC) -> float32 NCHW
read_batches(inputs, preprocessing, *, batch_size=256, encoding, skip_bad, pixel_order)
    -> Batch(names, images, notices) after Batch, for prediction
read_image(path) -> upright uint8, (H, W) or (H, W, 3)
describe(data) -> plain JSON: images, shape, classes, counts, value_range, ignored, ...
contact_sheet(data) -> a Matplotlib Figure, for convlens.figures.save(figure, path)
read_named(name, root, *, train, download) -> (uint8 NHWC images, int64 labels, classes)
list_class_folders(root) -> (classes, [(path, label), ...])
"""

from convlens.data.fingerprints import fingerprints
from convlens.data.loading import load
from convlens.data.parts import Data, Ignored, Part
from convlens.data.preprocessing import Preprocessing
from convlens.data.store import DiskImages, Images

__all__ = [
    "Data",
    "DiskImages",
    "Ignored",
    "Images",
    "Part",
    "Preprocessing",
    "fingerprints",
    "load",
]
