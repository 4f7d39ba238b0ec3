"""The order of the passes."""

from __future__ import annotations

from dataflow.optim.affine_fusion import AffineFusionPass
from dataflow.optim.base import Pass
from dataflow.optim.insert_decode import InsertDecodePass
from dataflow.optim.join_maps import JoinMapsPass
from dataflow.optim.layout import LayoutPass
from dataflow.optim.output_fusion import OutputFusionPass
from dataflow.optim.pointwise_fusion import PointwiseFusionPass
from dataflow.optim.reduced_decode import ReducedDecodePass
from dataflow.optim.tensor_op_fusion import TensorOpFusionPass


def passes(optimize: bool) -> list[Pass]:
    """The passes that rewrite ops. Those that decide what a pipeline means always run."""
    if not optimize:
        return [ReducedDecodePass(), InsertDecodePass(), LayoutPass(cancel=False)]
    return [
        ReducedDecodePass(),
        JoinMapsPass(),
        InsertDecodePass(),
        LayoutPass(),
        TensorOpFusionPass(),
        AffineFusionPass(),
        PointwiseFusionPass(),
        OutputFusionPass(),
    ]
