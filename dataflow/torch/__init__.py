"""PyTorch adapters: `Loader` replaces a `DataLoader`, and `TorchDataset` goes inside one."""

import lazy_loader

# The names in `__init__.pyi` load on first use, and torch with them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
