"""The operations that `.map` runs, and the classes on which users write their own."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
