# The package's exports, for type checkers and for `__init__.py` alike.

from .dataloader.loader import DataLoader as DataLoader
from .dataset import TorchDataset as TorchDataset
from .loader import Loader as Loader

__all__: list[str]
