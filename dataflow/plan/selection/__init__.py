"""Choosing rows in advance, for `filter`, `split` and `sample`."""
