"""The passes that rewrite a tree: `tree, modified = SomePass().run(ds.node)`."""

from dataflow.optim.affine_fusion import AffineFusionPass
from dataflow.optim.auto_worker import AutoWorkerPass
from dataflow.optim.base import Pass
from dataflow.optim.insert_decode import InsertDecodePass
from dataflow.optim.join_maps import JoinMapsPass
from dataflow.optim.layout import LayoutPass
from dataflow.optim.output_fusion import OutputFusionPass
from dataflow.optim.pointwise_fusion import PointwiseFusionPass
from dataflow.optim.reduced_decode import ReducedDecodePass
from dataflow.optim.tensor_op_fusion import TensorOpFusionPass

__all__ = [
    "AffineFusionPass",
    "AutoWorkerPass",
    "InsertDecodePass",
    "JoinMapsPass",
    "LayoutPass",
    "OutputFusionPass",
    "Pass",
    "PointwiseFusionPass",
    "ReducedDecodePass",
    "TensorOpFusionPass",
]
