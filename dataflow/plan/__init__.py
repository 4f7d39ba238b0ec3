"""The nodes of a pipeline's tree. `dataflow.Dataset(node)` runs any tree of them."""

from dataflow.plan.batch import Batch
from dataflow.plan.filter import Filter
from dataflow.plan.map import Map
from dataflow.plan.map_samples import MapSamples
from dataflow.plan.node import Node
from dataflow.plan.rename import Rename
from dataflow.plan.repeat_samples import RepeatSamples
from dataflow.plan.roles import Roles
from dataflow.plan.shuffle import Shuffle
from dataflow.plan.source import Source
from dataflow.plan.zip import Zip

__all__ = [
    "Batch",
    "Filter",
    "Map",
    "MapSamples",
    "Node",
    "Rename",
    "RepeatSamples",
    "Roles",
    "Shuffle",
    "Source",
    "Zip",
]
