"""The `dataflow` command."""

from __future__ import annotations

from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with its status."""
    try:
        from dataflow.cli.commands import dataflow
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    dataflow(arguments, prog_name="dataflow")
