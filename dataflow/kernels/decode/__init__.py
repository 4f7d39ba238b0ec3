"""From a file's bytes to pixels, and the seek index. Start at `open_image.py`."""
