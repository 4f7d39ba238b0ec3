"""The `Coco` source. Start at `source.py`."""
