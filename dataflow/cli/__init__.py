"""The `dataflow` command. Start at `commands.py`, which declares every command and its flags.

`pipeline_args.py` turns the config or folder, and the flags that commands share, into a dataset.
`run.py`, `profile.py`, `check.py` and `info.py` each compute a command's result as a dict, which
`--json` prints, and format that dict as text. All output goes through `terminal.py`.
"""

from __future__ import annotations

from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with its status."""
    try:
        from dataflow.cli.commands import dataflow
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    dataflow(arguments, prog_name="dataflow")
