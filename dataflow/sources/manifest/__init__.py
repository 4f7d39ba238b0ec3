"""The `Manifest` source. Start at `source.py`."""
