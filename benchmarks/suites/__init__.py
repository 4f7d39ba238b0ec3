"""One file a suite: a docstring whose first line `--help` shows, and `run(bench)`.

Peers' interpreters import these files, so dataflow, NumPy and torch are imported inside functions.
"""
