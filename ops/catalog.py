"""The list of built-in ops, and the names from lower layers that `ops` exports too."""

from __future__ import annotations

import functools

from dataflow import ops
from dataflow.core.geometry import Affine, Size, Warp
from dataflow.core.rng import Rng
from dataflow.errors import OpError
from dataflow.ops.base import Op
from dataflow.ops.image import GeometricOp, ImageOp, PixelOp

__all__ = ["Affine", "OpError", "Rng", "Size", "Warp", "builtin_ops", "modes"]


@functools.cache
def builtin_ops() -> dict[str, type[Op]]:
    """Every exported op by name, without the base classes."""
    exported = {name: getattr(ops, name) for name in ops.__all__}
    return {
        name: value
        for name, value in exported.items()
        if isinstance(value, type)
        and issubclass(value, Op)
        and value not in (Op, ImageOp, GeometricOp, PixelOp)
    }


def modes() -> dict[str, set[str]]:
    """The ways in which each built-in op can run, by its name.

    Every op is "eager". A "lazy" one can be fused, "view", "stepview" and "permute" ones copy
    nothing, and "affine", "affineview" and "affinemap" ones are geometry.

    Example:
        >>> sorted(ops.modes()["Resize"])
        ['affinemap', 'affineview', 'eager', 'lazy']
    """
    return {name: op._fusion_kind.modes for name, op in builtin_ops().items()}
