"""Contact sheets, for `Dataset.preview` and the `preview` command."""
