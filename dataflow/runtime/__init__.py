"""Runs a tree: the loader, its position, and the executors that compute its tasks."""
