"""The Ray executor. `driver.py` runs in the user's process, and `worker.py` in an actor."""
