"""Reads a config's values by the annotation of the argument that they are for."""
