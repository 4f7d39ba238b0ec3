"""Reads a config's values by the annotation of the argument that they are for.

`from_annotation.type_for` chooses a `ValueType` from `basic.py` or `objects.py`.
"""
