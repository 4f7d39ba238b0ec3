"""Says in plain words why a file is not JSON."""

from __future__ import annotations

import json

from dataflow.errors import PlanError, printable


def not_json(file: str, error: Exception, remedy: str) -> PlanError:
    """For what `json.loads` raised. `remedy` is given unless the cause has its own."""
    if isinstance(error, RecursionError):
        return PlanError(f"{file} is nested too deeply", remedy)
    reason = printable(error)[:200]
    if isinstance(error, json.JSONDecodeError):
        before, after = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos :][:2]
        where = f"line {error.lineno}, column {error.colno}"
        if (before == "," and after[:1] in ("]", "}")) or "trailing comma" in error.msg:
            reason, remedy = f"there is a trailing comma at or before {where}", "remove it"
        elif after.startswith(("//", "/*", "#")):
            reason, remedy = f"there is a comment at {where}", "remove it"
        elif after == "``":
            reason, remedy = f"there is a Markdown fence at {where}", "remove it"
        elif not error.doc.strip():
            reason = "it is empty"
        elif not after.strip() or error.msg.startswith("Unterminated string"):
            reason, remedy = f"it is cut short at {where}", "export or download it again"
    return PlanError(f"{file} is not JSON: {reason}", remedy)
