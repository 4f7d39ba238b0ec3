"""What the author of an op needs from the layers below, so that `dataflow.ops` can export it."""

from dataflow.errors import OpError
from dataflow.rng import Rng
from dataflow.warp import Affine, Size, Warp

__all__ = ["Affine", "OpError", "Rng", "Size", "Warp"]
