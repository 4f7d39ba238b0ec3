"""A fast image data loader for training vision models."""

from dataflow import ops
from dataflow.config import ConfigError, from_yaml
from dataflow.dataset import Dataset, Zip
from dataflow.errors import DataflowError, DataflowWarning, SampleError
from dataflow.runtime.loader import Loader
from dataflow.sources.coco import Coco
from dataflow.sources.from_arrays import FromArrays
from dataflow.sources.from_iterable import FromIterable
from dataflow.sources.from_sequence import FromSequence
from dataflow.sources.image_files import ImageFiles
from dataflow.sources.image_folder import ImageFolder
from dataflow.sources.manifest import Manifest
from dataflow.sources.parquet import Parquet
from dataflow.sources.random_data import RandomData
from dataflow.sources.tar_shards import TarShards
from dataflow.version import __version__

__all__ = [
    "Coco",
    "ConfigError",
    "DataflowError",
    "DataflowWarning",
    "Dataset",
    "FromArrays",
    "FromIterable",
    "FromSequence",
    "ImageFiles",
    "ImageFolder",
    "Loader",
    "Manifest",
    "Parquet",
    "RandomData",
    "SampleError",
    "TarShards",
    "Zip",
    "__version__",
    "from_yaml",
    "ops",
]
