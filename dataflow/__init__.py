"""A fast image data loader for training vision models."""

import importlib
from typing import TYPE_CHECKING

from dataflow.version import __version__

if TYPE_CHECKING:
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

# Names are loaded on first use, so that a worker starts with only what its pipeline needs.
_MODULES = {
    "Coco": "sources.coco",
    "ConfigError": "config",
    "DataflowError": "errors",
    "DataflowWarning": "errors",
    "Dataset": "dataset",
    "FromArrays": "sources.from_arrays",
    "FromIterable": "sources.from_iterable",
    "FromSequence": "sources.from_sequence",
    "ImageFiles": "sources.image_files",
    "ImageFolder": "sources.image_folder",
    "Loader": "runtime.loader",
    "Manifest": "sources.manifest",
    "Parquet": "sources.parquet",
    "RandomData": "sources.random_data",
    "SampleError": "errors",
    "TarShards": "sources.tar_shards",
    "Zip": "dataset",
    "from_yaml": "config",
}

if not TYPE_CHECKING:  # Type checkers would take any misspelt name for valid.

    def __getattr__(name: str) -> object:
        if name in ("ops", "optim", "plan"):
            return importlib.import_module(f"dataflow.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module 'dataflow' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"dataflow.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
