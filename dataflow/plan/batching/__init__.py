"""Rows into a batch."""
