"""Contact sheets, for `Dataset.preview` and the `preview` command.

`tiles.py` turns samples back into images, and `sheet.py` draws those side by side.
"""
