"""Albumentations' transforms as ops."""
