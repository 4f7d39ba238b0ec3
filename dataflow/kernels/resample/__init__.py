"""Kernels that move pixels: copy, resize, warp and pyramid."""
