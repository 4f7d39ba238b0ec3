"""What the plan needs of every op. Most ops are written against a simpler subclass."""

from __future__ import annotations

import dataclasses
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from dataflow.core import checks
from dataflow.core.rng import derive
from dataflow.core.rows import Context, Sample, read_only
from dataflow.core.spec import ENCODED_IMAGE, RowSpec, Spec
from dataflow.errors import DataflowError, OpError, PlanError, printable

if TYPE_CHECKING:
    from dataflow.ops.decode import Decode
    from dataflow.ops.engine.bulk import Span
    from dataflow.ops.engine.image_with_targets import Scene

Step = Callable[[Sample], None]
SpanStep = Callable[[Sequence[Sample]], None]
# An array's dtype and shape, or whether something else is bytes.
_Form: TypeAlias = "tuple[np.dtype[Any], tuple[int, ...]] | bool"

_IMPLIED_MODES = (("view", "stepview"), ("affine", "affineview"), ("affineview", "affinemap"))


@dataclass(frozen=True)
class Site:
    """Where an op stands in a pipeline."""

    row: RowSpec  # What reaches it.
    columns: tuple[str, ...]  # What its map works on: all of them are in `row`.
    listed: bool = False  # The user named `columns`; otherwise they are those with a role.
    draw_id: int = 0  # The first of the op's `draws` ids, for `Rng(sample.key, draw_id)`.
    scope: object = None  # Names the map in `sample.origins`, if one of its ops reads the origin.

    @property
    def images(self) -> tuple[str, ...]:
        """The columns that are treated as images: those with no other role."""
        return tuple(name for name in self.columns if self.row[name].role in (None, "image"))

    def require_columns(self) -> None:
        if not self.columns:
            raise OpError(
                "it needs an image, but no column is named 'image' or has a role",
                f"give map's columns one of {', '.join(map(repr, self.row))}",
            )


class Op(ABC):
    """A step of a map. Subclasses are frozen dataclasses, and never write to a read-only input."""

    parts: tuple[Op, ...] = ()  # The ops that this one runs, if any.

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def draws(self) -> int:
        """How many draw ids the op takes: one if it is random, and the sum of its parts if any.

        Ids are counted along the tree, so a pass must keep every op that draws, in order.
        """
        return sum(part.draws for part in self.parts)

    def describe(self) -> str:
        """The op as `explain()` prints it, without the arguments that have their default."""
        op: Any = self
        fields = dataclasses.fields(op) if dataclasses.is_dataclass(op) else ()
        ordered = sorted(fields, key=lambda field: field.kw_only is True)
        shown = ((f.name, _show(getattr(self, f.name)), f.default) for f in ordered if f.init)
        given = (f"{name}={text}" for name, text, default in shown if text != _show(default))
        return f"{self.name}({', '.join(given)})"

    @abstractmethod
    def infer_row(self, site: Site) -> RowSpec:
        """The row that comes out. Raises `OpError` if the row that goes in cannot work."""

    @abstractmethod
    def bind(self, site: Site) -> Step:
        """The function that changes one sample's `values`. It is made once in each worker."""

    def columns_after(self, site: Site) -> tuple[str, ...]:
        """The columns that the next op of the map works on, if they still exist."""
        return site.columns

    def bind_span(self, site: Site) -> SpanStep | None:
        """A faster way to change many small samples at once, if there is one.

        It gives the bytes that `bind` gives. If it raises, it has changed no sample's values,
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
        sample = Sample({"image": given}, derive(key, 0), Context())
        sample.run(self.name, self._alone.step(self, form))
        if (error := sample.error) is not None:
            if error.cause is not None and not isinstance(error.cause, DataflowError):
                raise error.cause
            raise OpError(f"{error.op}: {error.reason}", error.remedy) from None
        if len(sample.values) > 1:
            return {**sample.values, "image": _released(sample.values["image"], given, image)}
        return _released(next(iter(sample.values.values())), given, image)

    @cached_property
    def _alone(self) -> _Alone:
        return _Alone()

    # What follows is read by the passes.

    @classmethod
    def implemented_modes(cls) -> set[str]:
        """The modes that follow from the methods which the class gives."""
        return set()

    @property
    def modes(self) -> set[str]:
        """The ways in which this op can run."""
        return with_implied(self.implemented_modes())

    @property
    def wants_pixels(self) -> bool:
        """Whether encoded images must be decoded before this op."""
        return False

    @property
    def decoder(self) -> Decode | None:
        """The `Decode` that the op is, or starts with."""
        return None

    @property
    def reads_origin(self) -> bool:
        """Whether the op uses native coordinates."""
        return any(part.reads_origin for part in self.parts)

    @property
    def interpolations(self) -> int:
        """How many times the op may sample the image between its pixels."""
        return sum(part.interpolations for part in self.parts)

    @property
    def merges(self) -> bool:
        """Whether its geometry may be merged with its neighbours', which changes pixels."""
        return "affinemap" in self.modes and all(part.merges for part in self.parts)

    def joins(self, site: Site) -> bool:
        """Whether `push` can stand for `bind` here."""
        return False

    def push(self, scene: Scene, draw_id: int) -> None:
        """Add the op to the work that is pending on one image."""
        raise NotImplementedError

    def push_span(self, span: Span, draw_id: int) -> bool:
        """`push` for many images of one size at once. False if the op has no such form."""
        return False


class _Alone:
    """The step of an op's last call on a bare image, since binding costs as much as a resize."""

    last: tuple[Op, _Form, Step] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def step(self, op: Op, form: _Form) -> Step:
        last = self.last
        if last is None or last[0] is not op or last[1] != form:
            if isinstance(form, bool):
                spec = ENCODED_IMAGE if form else Spec(role="image")
            else:
                spec = Spec.array(*form, role="image")
            ((_, site),) = placed([op], Site(RowSpec({"image": spec}), ("image",)))
            last = self.last = op, form, op.bind(site)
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


def with_implied(modes: set[str]) -> set[str]:
    """`modes`, and those that follow from them."""
    result = {"eager", *modes}
    for mode, implied in _IMPLIED_MODES:
        if mode in result:
            result.add(implied)
    return result | {"lazy"} if len(result) > 1 else result


def infer(op: Op, site: Site) -> RowSpec:
    """`op.infer_row`, with the op's name on its complaint."""
    try:
        return op.infer_row(site)
    except OpError as error:
        raise PlanError(f"{op.describe()}: {error.reason}", error.remedy) from None


def following(op: Op, site: Site) -> Site:
    """The site of the op that comes after `op`."""
    row = infer(op, site)
    columns = tuple(name for name in op.columns_after(site) if name in row)
    return replace(site, row=row, columns=columns, draw_id=site.draw_id + op.draws)


def past(ops: Iterable[Op], site: Site) -> Site:
    """The site of the op that comes after all of `ops`."""
    for op in ops:
        site = following(op, site)
    return site


def placed(ops: Iterable[Op], site: Site) -> Iterator[tuple[Op, Site]]:
    """Each op of a sequence that starts at `site`, with its own site."""
    ops = tuple(ops)
    if site.scope is None and any(op.reads_origin for op in ops):
        site = replace(site, scope=object())
    for op in ops:
        after = following(op, site)
        yield op, site
        site = after
