"""The datasets whose `__getitem__` we know: their files go straight to the fused transform.

The lists and transforms are read from the dataset itself, so its changes are seen. An item that
is out of the ordinary, such as a PNG or a damaged file, is made by the dataset's own code.
"""

from __future__ import annotations

import bisect
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image
from torch.utils.data import ConcatDataset, Subset

from dataflow.core.arrays import Allocate
from dataflow.ops.deferred import read_rgb
from dataflow.ops.foreign.drop_in import call_into

_TORCH, _TORCHVISION = "torch.utils.data.dataset", "torchvision.datasets.folder"
_TIMM, _TIMM_READER = "timm.data.dataset", "timm.data.readers.reader_image_folder"
_TIMM_VERSIONS = "1.0."
_SUFFIXES = (".jpg", ".jpeg")


class Items:
    """Gives `dataset[index]`. It serves one batch, after which the dataset may have changed."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._kinds: dict[int, tuple[str | None, Any]] = {}  # With the dataset, to keep its id.

    def get(self, index: Any, allocate: Allocate = np.empty) -> Any:
        """`allocate` may be asked for the memory of the image, which only the item then holds."""
        dataset = self._dataset
        while True:
            if id(dataset) not in self._kinds:
                self._kinds[id(dataset)] = _kind_of(dataset), dataset
            kind = self._kinds[id(dataset)][0]
            if kind is None or isinstance(index, list):
                return dataset[index]
            if kind == "Subset":
                dataset, index = dataset.dataset, dataset.indices[index]
            elif kind != "ConcatDataset":
                return _from_folder(dataset, kind, index, allocate)
            elif index < 0:
                return dataset[index]
            else:
                part = bisect.bisect_right(ends := dataset.cumulative_sizes, index)
                dataset, index = dataset.datasets[part], index - ends[part - 1] if part else index


def _from_folder(dataset: Any, library: str, index: Any, allocate: Allocate) -> Any:
    path, target = (dataset.reader if library == "timm" else dataset).samples[index]
    image = read_rgb(path) if str(path).lower().endswith(_SUFFIXES) else None
    if image is None or target is None:
        return dataset[index]
    if library == "timm" and getattr(dataset, "_consecutive_errors", None):
        dataset._consecutive_errors = 0
    if dataset.transform is not None:
        image = call_into(dataset.transform, image, allocate)
    return image, target if dataset.target_transform is None else dataset.target_transform(target)


def makes_items_singly(dataset: Any) -> bool:
    """Whether a batch's samples are `dataset[index]` for each index, with no `__getitems__`."""
    batched = getattr(dataset, "__getitems__", None)
    if batched and _kind_of(dataset) == "Subset" and _is(batched, _TORCH, "Subset.__getitems__"):
        return makes_items_singly(dataset.dataset)
    return not batched


def leaves(dataset: Any, path: str = "dataset") -> Iterator[tuple[str, Any, bool]]:
    """The datasets inside the wrappers: the path of each, itself, and whether it is known."""
    kind = _kind_of(dataset)
    if kind == "Subset":
        yield from leaves(dataset.dataset, f"{path}.dataset")
    elif kind == "ConcatDataset":
        for number, part in enumerate(dataset.datasets):
            yield from leaves(part, f"{path}.datasets[{number}]")
    else:
        yield path, dataset, kind is not None


def _kind_of(dataset: Any) -> str | None:
    """The name of a wrapper or of a folder's library. A subclass that inherits the code counts."""
    method = getattr(type(dataset), "__getitem__", None)
    for wrapper in (Subset, ConcatDataset):
        if _is(method, _TORCH, f"{wrapper.__name__}.__getitem__"):
            return wrapper.__name__
    if not _is(Image.open, "PIL.Image", "open"):  # A wrapper may apply EXIF, for instance.
        return None
    if _is(method, _TORCHVISION, "DatasetFolder.__getitem__"):
        return "torchvision" if _is_pillows(getattr(dataset, "loader", None)) else None
    if _is(method, _TIMM, "ImageDataset.__getitem__"):
        return "timm" if _is_timm_folder(dataset) else None
    return None


def _is_pillows(loader: Any) -> bool:
    if _is(loader, _TORCHVISION, "default_loader"):
        if sys.modules["torchvision"].get_image_backend() != "PIL":
            return False
        loader = sys.modules[_TORCHVISION].pil_loader
    return _is(loader, _TORCHVISION, "pil_loader")


def _is_timm_folder(dataset: Any) -> bool:
    reads = getattr(type(getattr(dataset, "reader", None)), "__getitem__", None)
    return (
        sys.modules["timm"].__version__.startswith(_TIMM_VERSIONS)
        and _is(reads, _TIMM_READER, "ReaderImageFolder.__getitem__")
        and getattr(dataset, "input_img_mode", None) == "RGB"
        and not dataset.load_bytes
        and getattr(dataset, "additional_features", None) is None
    )


def _is(function: Any, module: str, name: str) -> bool:
    """Whether it is the library's own function. A wrapper may copy its names, but not its home."""
    home = getattr(function, "__globals__", {}).get("__name__")
    return bool(home == module and function.__qualname__ == name)
