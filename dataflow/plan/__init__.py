"""The nodes of a pipeline's tree. `dataflow.Dataset(node)` runs any tree of them."""

from dataflow.plan.batch import Batch
from dataflow.plan.cache import Cache
from dataflow.plan.concat import Concat
from dataflow.plan.filter import Filter
from dataflow.plan.map import Map
from dataflow.plan.map_samples import MapSamples
from dataflow.plan.mix import Mix
from dataflow.plan.node import Node
from dataflow.plan.rename import Rename
from dataflow.plan.repeat import Repeat
from dataflow.plan.repeat_samples import RepeatSamples
from dataflow.plan.roles import Roles
from dataflow.plan.sampling import Sample
from dataflow.plan.select import Select
from dataflow.plan.shuffle import Shuffle
from dataflow.plan.slices import Skip, Take
from dataflow.plan.source import Source
from dataflow.plan.split import Split
from dataflow.plan.zip import Zip

__all__ = [
    "Batch",
    "Cache",
    "Concat",
    "Filter",
    "Map",
    "MapSamples",
    "Mix",
    "Node",
    "Rename",
    "Repeat",
    "RepeatSamples",
    "Roles",
    "Sample",
    "Select",
    "Shuffle",
    "Skip",
    "Source",
    "Split",
    "Take",
    "Zip",
]
