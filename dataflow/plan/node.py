"""The immutable nodes of a pipeline's tree, and walks over it."""

from __future__ import annotations

import inspect
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, TypeVar

from dataflow.core import checks
from dataflow.core.display import describe_arguments
from dataflow.core.pickling import Restorable
from dataflow.core.spec import RowSpec
from dataflow.errors import ArgumentError, ArgumentTypeError
from dataflow.ops.arguments import validate_arguments
from dataflow.plan.reader import Reader

T = TypeVar("T")
Narrow = Callable[["Node", Iterable[str]], "Node"]


@dataclass(frozen=True)
class Node(Restorable, ABC):
    """A source or a step in a pipeline's tree. Nodes are immutable, and cheap to inspect.

    A step's fields are its input and the arguments of its `Dataset` method, under their names.
    Those that are declared with `checked` are validated as the node is made.

    Args:
        workers: The most calls of this node that may run at once. 0 leaves it to the loader.

    Example:
        >>> node = df.ImageFolder("images").shuffle().node
        >>> node.name, [child.name for child in node.children]
        ('Shuffle', ['ImageFolder'])
    """

    _exporter = "plan"
    method: ClassVar[str] = ""  # The `Dataset` method that adds this node.
    rowwise: ClassVar[bool] = False  # It works on each row alone, and keeps their order.
    random: ClassVar[bool] = False  # It gives rows in a new random order in each epoch.
    joins_rows: ClassVar[bool] = False  # Each of its rows comes from one of its inputs.
    has_partners: ClassVar[bool] = False  # Each of its rows may show other rows of its input.

    workers: int = field(default=0, kw_only=True)
    # 1 orders rows as release 0.1.0 did, to finish an epoch of which that saved a state.
    _order_version: int = field(
        default=2, kw_only=True, compare=False, repr=False, metadata={"pickled": False}
    )

    def __init_subclass__(cls) -> None:
        if "name" in inspect.get_annotations(cls):
            raise TypeError(f"{cls.__name__}'s field `name` would hide `Node.name`: rename it")

    def __post_init__(self) -> None:
        checks.whole_number(f"{self.name}'s workers", self.workers, 0)
        validate_arguments(self, self.method or self.name)

    @property
    def name(self) -> str:
        """The name of its source or its step, such as "ImageFolder" or "Shuffle"."""
        return type(self).__name__

    @property
    @abstractmethod
    def children(self) -> tuple[Node, ...]:
        """The nodes whose rows it takes. A source has none."""

    @abstractmethod
    def with_children(self, children: tuple[Node, ...]) -> Node:
        """The same step over other inputs."""

    @cached_property
    def spec(self) -> RowSpec:
        """The rows that come out. Raises `PlanError` if the tree cannot work."""
        return self.infer()

    @cached_property
    def _extent(self) -> tuple[int, int]:
        """The levels of the tree, and the nodes that a walk over it meets."""
        depth = nodes = 0
        for child in self.children:
            depth, nodes = max(depth, child._extent[0]), nodes + child._extent[1]
        return depth + 1, nodes + 1

    @abstractmethod
    def infer(self) -> RowSpec:
        """Works out `spec` from the inputs' specs, without reading a row."""

    @abstractmethod
    def open(self) -> Reader:
        """What produces this node's rows. This is where files are first touched."""

    @property
    def draws(self) -> int:
        """How many draw ids the ops and functions in and below this node take; see `Rng`."""
        return sum(child.draws for child in self.children)

    @property
    def drops(self) -> bool:
        """Whether this node rejects rows as they pass, so that its reader's length is a bound."""
        return False

    @property
    def reorders(self) -> bool:
        """Whether it only shuffles or repeats its input's rows."""
        return False

    @property
    def salt(self) -> int:
        """What keeps this step's random orders apart from those of the steps below it.

        It is the step's place among the sources and the steps that pick or order rows, so that no
        pass and no map can change it. Version 1 counted every node.
        """
        return sum(self._order_version == 1 or not n.rowwise or bool(n.reads) for n in walk(self))

    @property
    def sized(self) -> bool:
        """Whether the number of rows is known before they are read."""
        return not self.drops and all(child.sized for child in self.children)

    def warnings(self) -> Iterator[str]:
        """What a loader is to say of a step that works, but not as a user may expect."""
        return iter(())

    # What the node does to columns.

    @property
    def reads(self) -> tuple[str, ...]:
        """The columns that it looks at to choose rows."""
        return ()

    @property
    def passes_values(self) -> bool:
        """Whether values pass unread and unchanged, so that an op could run on either side."""
        return False

    @property
    def works_on_pixels(self) -> bool:
        return False

    def writes(self, name: str) -> bool:
        """Whether it may change or make that column of its output."""
        return False

    def random_ops(self) -> Iterator[str]:
        """The names of its ops and functions that are known to draw at random."""
        return iter(())

    def epoch_ops(self) -> Iterator[str]:
        """The names of its ops and functions that look at the epoch."""
        return iter(())

    def for_columns(self, names: tuple[str, ...], narrow: Narrow) -> Node:
        """This node's rows, without the work that the columns `names` do not need.

        `narrow` does the same for an input, and leaves its other columns out.
        """
        if any(map(self.writes, names)) or (self.spec.batched and not self.rowwise):
            return self
        if self.rowwise and not self.reads:
            return narrow(self.children[0], names)
        return self.with_children(tuple(narrow(n, (*names, *self.reads)) for n in self.children))

    def leaving_lazy(self, names: frozenset[str]) -> Node:
        """This node for a reader that takes an `EncodedImage` or a `Clip` in the columns `names`.

        It is the node itself if nothing changes.
        """
        if self.spec.batched or not (self.passes_values or self.joins_rows):
            return self
        before = frozenset(map(self.name_before, names))
        children = tuple(child.leaving_lazy(before) for child in self.children)
        same = all(map(operator.is_, children, self.children))
        return self if same else self.with_children(children)

    def name_after(self, name: str) -> str | None:
        """What a column of the input is called in the output, or None if it is left out."""
        return name

    def name_before(self, name: str) -> str:
        """What a column of the output is called in the input."""
        return name

    def describe(self) -> str:
        """The node's line in `explain()`: by default, its name and its arguments."""
        given = describe_arguments(self, skip=("workers", "child", "inputs"))
        return f"{self.name}({given})" if given else self.name


@dataclass(frozen=True)
class UnaryNode(Node):
    """A node with one input, whose columns it keeps unless it says otherwise."""

    child: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.child,)

    def with_children(self, children: tuple[Node, ...]) -> Node:
        return replace(self, child=children[0])

    def infer(self) -> RowSpec:
        return self.child.spec

    def stream(self, rows: Iterator[T], key: int) -> Iterator[T]:
        """What this step makes of an iterable's rows, if it can work without a length."""
        raise NotImplementedError

    def can_stream(self) -> bool:
        return type(self).stream is not UnaryNode.stream


class RowwiseNode(UnaryNode):
    """A step that works on each row alone, and keeps their order. Say what it `writes`."""

    rowwise = True


class OrderNode(UnaryNode):
    """A step that picks or reorders rows, and leaves their values alone."""

    @property
    def passes_values(self) -> bool:
        return not self.rowwise


@dataclass(frozen=True)
class JoiningNode(Node):
    """A node with several inputs."""

    inputs: tuple[Node, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "inputs", tuple(self.inputs))
        if not self.inputs:
            raise ArgumentError(f"{self.name} needs at least one dataset")

    @property
    def children(self) -> tuple[Node, ...]:
        return self.inputs

    def with_children(self, children: tuple[Node, ...]) -> Node:
        return replace(self, inputs=children)


def require_length(tree: Node) -> None:
    if not tree.sized:
        raise ArgumentTypeError("a pipeline that reads an iterable or filters on pixels has no len")


def walk(node: Node) -> Iterator[Node]:
    """Every node of the tree, parents first."""
    yield node
    for child in node.children:
        yield from walk(child)


def first_epoch_op(tree: Node) -> str | None:
    """The name of an op or a function in the tree that looks at the epoch, if there is one."""
    return next((name for node in walk(tree) for name in node.epoch_ops()), None)


def trunk(node: Node) -> Iterator[Node]:
    """The nodes from this one down to a source, or to a step with several inputs."""
    yield node
    if len(node.children) == 1:
        yield from trunk(node.children[0])


def is_random(tree: Node) -> bool:
    """Whether the rows or their order change with the epoch."""
    return any(node.random for node in walk(tree))


def last_ordering_node(tree: Node) -> Node:
    """The highest node that is not row-wise, and so decides the order of the tree's rows."""
    return next(node for node in trunk(tree) if not node.rowwise)


def rewrite(node: Node, rule: Callable[[Node], Node]) -> Node:
    """Apply `rule` to every node, children first. Unchanged subtrees stay the same objects."""
    children = tuple(rewrite(child, rule) for child in node.children)
    if any(new is not old for new, old in zip(children, node.children, strict=True)):
        node = node.with_children(children)
    return rule(node)
