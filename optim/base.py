"""What every pass is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

from dataflow.plan.node import Node


class Pass(ABC):
    """A rewrite of a tree. It builds new nodes, and changes nothing when it runs a second time."""

    # A loader runs the exported passes from the lowest order up. None leaves a pass out of those.
    # The default comes when every `Decode` and conversion is there, and nothing is fused yet.
    order: ClassVar[int | None] = 50

    @classmethod
    def unoptimised(cls) -> Pass | None:
        """What runs with `optimize=False`, if this pass has a say in what a pipeline means."""
        return None

    @property
    def name(self) -> str:
        return type(self).__name__

    def run(self, tree: Node) -> tuple[Node, bool]:
        """The rewritten tree, and whether it differs."""
        result = self.apply(tree, [])
        return result, result is not tree

    @abstractmethod
    def apply(self, tree: Node, notes: list[str]) -> Node:
        """The rewritten tree, or `tree` itself. Adds to `notes` each rewrite with its reason."""
