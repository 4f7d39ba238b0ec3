"""Runs contenders in processes of their own, in interleaved rounds, and reports on them."""
