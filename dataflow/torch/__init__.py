"""PyTorch adapters: `Loader` stands for a `DataLoader`, and `TorchDataset` goes inside one."""

from __future__ import annotations

from typing import TYPE_CHECKING

import lazy_loader  # type: ignore[import-untyped]

if TYPE_CHECKING:
    from dataflow.torch.dataset import TorchDataset
    from dataflow.torch.loader import Loader

__all__ = ["Loader", "TorchDataset"]

# Loaded on first use: a worker that runs Albumentations imports this package and needs no torch.
__getattr__, __dir__, _ = lazy_loader.attach(
    __name__, submod_attrs={"loader": ["Loader"], "dataset": ["TorchDataset"]}
)
