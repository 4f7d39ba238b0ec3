"""What `Manifest` and `FromTable` share: from columns of cells to rows. Start at `reader.py`."""
