"""Arithmetic on indices: permutations, shares, and the order of stored blocks."""
