"""A tree as text."""

from __future__ import annotations

from dataflow.errors import printable
from dataflow.plan.node import Node


def render(node: Node, specs: bool = False, depth: int = 0) -> str:
    """One line a node, each above its inputs. With `specs`, what a node changes stands under it."""
    indent = "  " * depth
    workers = f"  [workers: {node.workers}]" if node.workers else ""
    lines = [f"{indent}{printable(node.describe())}{workers}"]
    if specs and [node.spec] != [child.spec for child in node.children]:
        lines.append(f"{indent}  -> {node.spec}")
    lines += [render(child, specs, depth + 1) for child in node.children]
    return "\n".join(lines)
