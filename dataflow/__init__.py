"""A fast image data loader for training vision models."""

import lazy_loader

from dataflow import old_names

old_names.install()

# The names in `__init__.pyi` load on first use, so a worker starts with only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
