"""Transforms of torchvision and Albumentations as ops."""
