"""The nodes of a pipeline's tree. `dataflow.Dataset(node)` runs any tree of them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
