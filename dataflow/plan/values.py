"""The values of rows that users' code makes."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """A PIL image or a tensor as an array, a buffer as bytes, and anything else as it is."""
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return value.detach().cpu().numpy()
    if (pillow := sys.modules.get("PIL.Image")) and isinstance(value, pillow.Image):
        return np.asarray(value)
    return value
