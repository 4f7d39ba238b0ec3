"""The C extensions, and the NumPy twins that give the same bytes without them."""
