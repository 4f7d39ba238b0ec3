"""Pixels in, pixels out: `decode/`, `resample/` and `color/`. Nothing here knows about ops.

Each function checks its arrays, then calls a C extension (sources in `c/`, loaded by `native.py`)
or a fallback in NumPy that gives the same bytes.
"""
