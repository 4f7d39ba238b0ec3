"""The `Parquet` source. Start at `source.py`."""
