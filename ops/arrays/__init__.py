"""Ops on values, layouts and shapes."""
