"""Colour, blur and mixing. `fallback.py` has the C kernels' functions in NumPy."""
