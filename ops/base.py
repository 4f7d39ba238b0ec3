"""What the plan needs of every op. Most ops are written against a simpler subclass."""

from __future__ import annotations

import dataclasses
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from dataflow.core import checks
from dataflow.core.arrays import read_only
from dataflow.core.rng import DRAW_STREAM, derive
from dataflow.core.rows import Context, Row
from dataflow.core.spec import ENCODED_IMAGE, RowSpec, Spec
from dataflow.errors import DataflowError, OpError, PlanError, printable
from dataflow.ops.fusion import Fusion

if TYPE_CHECKING:
    from dataflow.ops.decode import Decode
    from dataflow.ops.engine.bulk import BulkWindows
    from dataflow.ops.engine.image_with_targets import ImageWithTargets

RowFunction = Callable[[Row], None]
BulkFunction = Callable[[Sequence[Row]], None]
# An array's dtype and shape, or whether something else is bytes.
_Form: TypeAlias = "tuple[np.dtype[Any], tuple[int, ...]] | bool"


@dataclass(frozen=True)
class OpInput:
    """Where an op stands in a pipeline."""

    spec: RowSpec  # What reaches it.
    columns: tuple[str, ...]  # What its map works on: all of them are in `row`.
    listed: bool = False  # The user named `columns`; otherwise they are those with a role.
    draw_id: int = 0  # The first of the op's `_draw_count` ids, for `Rng(sample.key, draw_id)`.
    scope: object = None  # Names the map in `sample.origins`, if one of its ops reads the origin.

    @property
    def images(self) -> tuple[str, ...]:
        """The columns that are treated as images: those with no other role."""
        return tuple(name for name in self.columns if self.spec[name].role in (None, "image"))

    def require_columns(self) -> None:
        if not self.columns:
            raise OpError(
                "it needs an image, but no column is named 'image' or has a role",
                f"give map's columns one of {', '.join(map(repr, self.spec))}",
            )


class Op(ABC):
    """A step of a map. Subclasses are frozen dataclasses, and never write to a read-only input."""

    _parts: tuple[Op, ...] = ()  # The ops that this one runs, if any.
    _fusion_kind: ClassVar[Fusion] = Fusion()

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def _draw_count(self) -> int:
        """How many draw ids the op takes: one if it is random, and the sum of its parts if any.

        Ids are counted along the tree, so a pass must keep every op that draws, in order.
        """
        return sum(part._draw_count for part in self._parts)

    def describe(self) -> str:
        """The op as `explain()` prints it, without the arguments that have their default."""
        op: Any = self
        fields = dataclasses.fields(op) if dataclasses.is_dataclass(op) else ()
        ordered = sorted(fields, key=lambda field: field.kw_only is True)
        shown = (
            (f.name, _show(getattr(self, f.name)), f.default) for f in ordered if f.init and f.repr
        )
        given = (f"{name}={text}" for name, text, default in shown if text != _show(default))
        return f"{self.name}({', '.join(given)})"

    @abstractmethod
    def _infer_row(self, op_input: OpInput) -> RowSpec:
        """The row that comes out. Raises `OpError` if the row that goes in cannot work."""

    @abstractmethod
    def _bind(self, op_input: OpInput) -> RowFunction:
        """The function that changes one sample's `values`. It is made once in each worker."""

    def _columns_after(self, op_input: OpInput) -> tuple[str, ...]:
        """The columns that the next op of the map works on, if they still exist."""
        return op_input.columns

    def _bind_bulk(self, op_input: OpInput) -> BulkFunction | None:
        """A faster way to change many small samples at once, if there is one.

        It gives the bytes that `_bind` gives. If it raises, it has changed no sample's values,
        and they are run one by one to find the one at fault.
        """
        return None

    def __call__(self, image: Any, *, seed: int | None = None) -> Any:
        """Run the op alone. Without a seed, its draws come from Python's `random` module."""
        key = random.getrandbits(64) if seed is None else checks.whole_number("seed", seed)
        form: _Form
        if isinstance(image, np.ndarray):
            given, form = read_only(image), (image.dtype, image.shape)
        else:
            given, form = image, isinstance(image, bytes)
        row = Row({"image": given}, derive(key, DRAW_STREAM), Context())
        row.run(self.name, self._alone.step(self, form))
        if (error := row.error) is not None:
            if error.cause is not None and not isinstance(error.cause, DataflowError):
                raise error.cause
            raise OpError(f"{error.op}: {error.reason}", error.remedy) from None
        if len(row.values) > 1:
            return {**row.values, "image": _released(row.values["image"], given, image)}
        return _released(next(iter(row.values.values())), given, image)

    @cached_property
    def _alone(self) -> _Alone:
        return _Alone()

    # What follows is read by the passes.

    @property
    def modes(self) -> set[str]:
        """The ways in which this op can run."""
        return self._fusion.modes

    @property
    def _fusion(self) -> Fusion:
        """How this op fuses: its class's kind, refined by its arguments."""
        return self._fusion_kind

    @property
    def _wants_pixels(self) -> bool:
        """Whether encoded images must be decoded before this op."""
        return False

    @property
    def _decoder(self) -> Decode | None:
        """The `Decode` that the op is, or starts with."""
        return None

    @property
    def _reads_origin(self) -> bool:
        """Whether the op uses native coordinates."""
        return any(part._reads_origin for part in self._parts)

    def _record(self, scene: ImageWithTargets, draw_id: int) -> None:
        """Add the op to the work that is pending on one image."""
        raise NotImplementedError

    def _plan_bulk(self, span: BulkWindows, draw_id: int) -> bool:
        """`_record` for many images of one size at once. False if the op has no such form."""
        return False


OpLike: TypeAlias = Op | Callable[..., Any]


@dataclass(frozen=True)
class Translatable(Op):
    """An op that may stand for a warp of torchvision's, which must not be merged with another."""

    from_torchvision: bool = dataclasses.field(
        default=False, kw_only=True, repr=False, compare=False
    )


class _Alone:
    """The step of an op's last call on a bare image, since binding costs as much as a resize."""

    last: tuple[Op, _Form, RowFunction] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def step(self, op: Op, form: _Form) -> RowFunction:
        last = self.last
        if last is None or last[0] is not op or last[1] != form:
            if isinstance(form, bool):
                spec = ENCODED_IMAGE if form else Spec(role="image")
            else:
                spec = Spec.array(*form, role="image")
            ((_, op_input),) = with_inputs([op], OpInput(RowSpec({"image": spec}), ("image",)))
            last = self.last = op, form, op._bind(op_input)
        return last[2]


def _show(value: object) -> str:
    if isinstance(value, Op):
        return value.describe()
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {value.shape}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(_show, value))
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, float):
        return f"{value:g}"
    if callable(value):
        return printable(getattr(value, "__name__", type(value).__name__))
    return repr(value)


def _released(result: Any, given: Any, image: Any) -> Any:
    """`result`, without the protection that `image` had while it was `given` to an op."""
    if result is given:
        return image
    if isinstance(result, np.ndarray) and not result.flags.writeable:
        source = image if isinstance(image, np.ndarray) else None
        if source is None or source.flags.writeable or not np.may_share_memory(result, source):
            with suppress(ValueError):
                result.flags.writeable = True
    return result


def infer(op: Op, op_input: OpInput) -> RowSpec:
    """`op._infer_row`, with the op's name on its complaint."""
    try:
        return op._infer_row(op_input)
    except OpError as error:
        raise PlanError(f"{op.describe()}: {error.reason}", error.remedy) from None


def input_after(op: Op, op_input: OpInput) -> OpInput:
    """The op_input of the op that comes after `op`."""
    row = infer(op, op_input)
    columns = tuple(name for name in op._columns_after(op_input) if name in row)
    return replace(op_input, spec=row, columns=columns, draw_id=op_input.draw_id + op._draw_count)


def input_after_all(ops: Iterable[Op], op_input: OpInput) -> OpInput:
    """The op_input of the op that comes after all of `ops`."""
    for op in ops:
        op_input = input_after(op, op_input)
    return op_input


def with_inputs(ops: Iterable[Op], op_input: OpInput) -> Iterator[tuple[Op, OpInput]]:
    """Each op of a sequence that starts at `op_input`, with its own op_input."""
    ops = tuple(ops)
    if op_input.scope is None and any(op._reads_origin for op in ops):
        op_input = replace(op_input, scope=object())
    for op in ops:
        after = input_after(op, op_input)
        yield op, op_input
        op_input = after
