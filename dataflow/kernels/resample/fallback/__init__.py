"""The resampling kernels in NumPy, with the same bytes, for installs without the C."""
