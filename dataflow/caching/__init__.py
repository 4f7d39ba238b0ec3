"""Where `.cache()` keeps rows, and how it knows which rows are its own."""
