"""Benchmarks of dataflow beside other loaders: run `python -m benchmarks --help`."""
