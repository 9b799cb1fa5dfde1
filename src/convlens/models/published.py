"""The published ImageNet weights: where they are, and the preprocessing that belongs to them."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from convlens.autograd import Tensor
from convlens.errors import DataError, DownloadError, UnsupportedError
from convlens.graph.operation import Array
from convlens.models.timm_keys import with_torchvision_keys

CLASSES = 1000
SIDE = 224
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
_FILE = "model.safetensors"
SECONDS_TO_REACH_HUB = 3


def imagenet_classes() -> list[str]:
    from convlens.data.labels import imagenet_names

    return list(imagenet_names().values())


@dataclass(frozen=True)
class Weights:
    """One net's weights on the Hugging Face Hub. They expect the middle `crop` of a photo."""

    net: str
    repository: str
    crop: float
    interpolation: str
    licence: str
    torchvision_name: str | None = None  # set only where they are the very same numbers

    @property
    def meta(self) -> dict[str, Any]:
        return {"categories": imagenet_classes(), "license": self.licence}

    def transforms(self) -> Any:
        """What makes the net's input of a PIL image or a tensor."""
        from convlens import transforms

        def to_float(image: Any) -> Any:
            if not isinstance(image, Tensor):
                return transforms.ToTensor()(image)
            return image.float() / 255 if image.dtype == "uint8" else image

        mode = transforms.InterpolationMode(self.interpolation)
        return transforms.Compose(
            [
                transforms.Resize(int(SIDE / self.crop), mode),
                transforms.CenterCrop(SIDE),
                transforms.Lambda(to_float),
                transforms.Normalize(MEAN, STD),
            ]
        )

    def read(self, progress: bool = True) -> dict[str, Array]:
        """The state dict, with torchvision's keys."""
        import safetensors.numpy

        file = self.path(progress)
        try:
            return with_torchvision_keys(safetensors.numpy.load_file(file))
        except safetensors.SafetensorError as error:
            raise DataError(
                f"The cached weights {self.repository} are damaged ({error}).\n"
                f"  Delete {file.parents[2]}, and they will be downloaded again."
            ) from None

    def path(self, progress: bool = True) -> Path:
        """The file, which is downloaded only if the hub's cache lacks it."""
        return self._cached() or self._download(progress)

    def is_cached(self) -> bool:
        return self._cached() is not None

    def is_available(self) -> bool:
        """Whether the file is in the cache, or can be brought there. Offline, it soon says no."""
        if not self.is_cached() and _hub_answers():
            with suppress(DownloadError):
                self._download(progress=True)
        return self.is_cached()

    def _cached(self) -> Path | None:
        # The hub's own look-up imports its HTTP client, which takes longer than reading ResNet-18.
        from huggingface_hub.constants import HF_HUB_CACHE

        folder = Path(HF_HUB_CACHE) / f"models--{self.repository.replace('/', '--')}"
        newest = folder / "refs" / "main"
        if not newest.is_file():
            return None
        file = folder / "snapshots" / newest.read_text("ascii").strip() / _FILE
        return file if file.is_file() else None

    def _download(self, progress: bool) -> Path:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.utils.tqdm import disable_progress_bars

        if not progress:
            disable_progress_bars("huggingface_hub.http_get")
        try:
            return Path(hf_hub_download(self.repository, _FILE))
        except Exception as error:  # the HTTP client's own errors share no base with the hub's
            cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
            raise DownloadError(
                f"The pretrained weights {self.repository} are not on this computer, and could "
                f"not be downloaded.\n  The hub's client said: {cause}\n"
                "  Connect to the internet, or set HF_ENDPOINT to a mirror of the Hugging Face "
                f"Hub, or fetch its {_FILE} elsewhere and pass --weights FILE (weights=FILE)."
            ) from error


def _hub_answers() -> bool:
    """A download would retry for half a minute. The thread also bounds the wait for a DNS reply."""
    from huggingface_hub import constants, get_session

    answered = threading.Event()

    def ask() -> None:
        with suppress(Exception):  # the HTTP client's errors share no base with the hub's
            get_session().head(constants.ENDPOINT, timeout=SECONDS_TO_REACH_HUB)
            answered.set()

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(SECONDS_TO_REACH_HUB)
    return answered.is_set()


PUBLISHED = {
    weights.net: weights
    for weights in (
        Weights("resnet18", "timm/resnet18.a1_in1k", 0.95, "bicubic", "Apache-2.0"),
        Weights("resnet50", "timm/resnet50.a1_in1k", 0.95, "bicubic", "Apache-2.0"),
        Weights("vgg16", "timm/vgg16.tv_in1k", 0.875, "bilinear", "BSD-3-Clause", "IMAGENET1K_V1"),
        Weights("efficientnet_b0", "timm/efficientnet_b0.ra_in1k", 0.875, "bicubic", "Apache-2.0"),
        Weights("convnext_tiny", "timm/convnext_tiny.fb_in1k", 0.875, "bicubic", "Apache-2.0"),
        Weights(
            "mobilenet_v3_large",
            "timm/mobilenetv3_large_100.ra_in1k",
            0.875,
            "bicubic",
            "Apache-2.0",
        ),
    )
}


def published_weights(net: str, name: str = "DEFAULT") -> Weights:
    """`name` is "DEFAULT", the repository, or torchvision's name for the very same weights."""
    if net not in PUBLISHED:
        raise UnsupportedError(
            f"convlens has no pretrained weights for {net}.\n"
            f"  Use one of {', '.join(PUBLISHED)}, or pass your own: --weights FILE (weights=FILE)."
        )
    weights = PUBLISHED[net]
    if name not in ("DEFAULT", weights.repository, weights.torchvision_name):
        _refuse_version(weights, name)
    return weights


def _refuse_version(weights: Weights, name: str) -> NoReturn:
    raise UnsupportedError(
        f"convlens lacks torchvision's {name} weights for {weights.net}.\n"
        f'  Use weights="DEFAULT", which is {weights.repository}, other weights for the same net. '
        "Or pass torchvision's file as weights=FILE."
    )


class Versions:
    """The published weights of one net, under torchvision's names.

    Nothing is downloaded until a model is built with them.

    Example:
        >>> weights = convlens.models.ResNet18_Weights.DEFAULT
        >>> weights.repository
        'timm/resnet18.a1_in1k'
        >>> weights.meta["categories"][:2]
        ['tench', 'goldfish']
    """

    def __init__(self, net: str) -> None:
        self.net = net

    def __getattr__(self, name: str) -> Weights:
        if not name.isupper():
            raise AttributeError(name)
        return published_weights(self.net, name)
