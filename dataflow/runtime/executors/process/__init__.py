"""The process executor. `driver.py` and `worker.py` are the two ends of a socket."""
