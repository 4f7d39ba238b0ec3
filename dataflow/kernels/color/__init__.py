"""Colour, blur and mixing. `fallback.py` is the C kernels' twin in NumPy."""
