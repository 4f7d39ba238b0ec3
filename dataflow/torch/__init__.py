"""PyTorch adapters.

`DataLoader` runs a torch dataset faster, `Loader` runs a pipeline, and `TorchDataset` puts a
pipeline inside torch's own loader.
"""

import lazy_loader

# The names in `__init__.pyi` load on first use, and torch with them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
