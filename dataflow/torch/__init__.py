"""PyTorch adapters: `Loader` stands for a `DataLoader`, and `TorchDataset` goes inside one."""

import lazy_loader

# Loaded on first use: a worker that runs Albumentations imports this package and needs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
