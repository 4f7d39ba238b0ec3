"""The `TarShards` source. Start at `source.py`."""
