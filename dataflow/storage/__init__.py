"""Paths and URLs: listing, reading and retrying."""
