"""Colour, blur, erasing and augmentation policies. Only the policies move pixels."""
