"""Fetching and sharing stored blocks: runs of rows that can only be read together."""
