"""PyTorch adapters: `Loader` stands for a `DataLoader`, and `TorchDataset` goes inside one."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dataflow.torch.dataset import TorchDataset
    from dataflow.torch.loader import Loader

__all__ = ["Loader", "TorchDataset"]

# Loaded on first use: a worker that runs Albumentations imports this package and needs no torch.
_MODULES = {"Loader": "loader", "TorchDataset": "dataset"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
