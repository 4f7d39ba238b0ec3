"""Runs an image op on a row: finds each image, records the op on it and computes the result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dataflow.core import layouts
from dataflow.core.arrays import Allocate, Array
from dataflow.core.rng import derive
from dataflow.core.rows import Row
from dataflow.core.spec import RowSpec, Spec
from dataflow.errors import OpError
from dataflow.ops.base import Op, OpInput
from dataflow.ops.engine.image_with_targets import ImageWithTargets
from dataflow.ops.engine.lazy_image import LazyImage, tag_failing_op
from dataflow.ops.engine.targets import Annotations, rank_of

Values = dict[str, Any]
Outputs = Mapping[str, Allocate]

# The first counter of `derive(key, ...)`, which gives each image of a row draws of its own.
_ITEM_STREAM = 0  # The items of a list, or of an N axis.
_VIEWS_STREAM = 1  # The columns of views after the first.


def through_lists(spec: Spec, change: Callable[[Spec, bool], Spec], batched: bool = False) -> Spec:
    """`spec` with its arrays changed. `change` is told if they have the batch's axis."""
    if spec.kind not in ("list", "views"):
        return change(spec, batched)
    item = replace(spec.item or Spec(), role=spec.role)
    changed = through_lists(item, change, batched and spec.kind == "views")
    return replace(spec, item=replace(changed, role=spec.item.role if spec.item else None))


def as_array(value: Any) -> Array:
    """An image that user code made, which may be Pillow's or a tensor, as an array."""
    if isinstance(value, np.ndarray):
        return value
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return np.asarray(value)
    raise OpError(
        f"it needs an image, but got {type(value).__name__}",
        "give it an array or the bytes of an image file",
    )


class Runner:
    """`open_file` is the `open` of the op's own `Decode`, or of the default one."""

    def __init__(self, op: Op, op_input: OpInput, open_file: Callable[..., Any]) -> None:
        self.op, self.op_input, self.name = op, op_input, op.name
        self.open_file, self.decodes = open_file, op._decoder is not None
        self.images = op_input.images
        self.targets = [name for name in op_input.columns if name not in self.images]
        self.specs = {name: op_input.spec[name].leaf for name in op_input.columns}
        self.lead = (self.images or op_input.columns)[0]
        self.lone = len(self.images) == 1 and not self.targets and op_input.scope is None
        spec = self.specs[self.lead]
        layout = spec.layout or (None if op_input.spec.batched else "HWC")
        self.plain = spec.kind == "array" and layout == "HWC"  # If its rank is 3.
        self.has_boxes = any(op_input.spec[name].role == "boxes" for name in self.targets)
        self.pinned = next(
            (name for name in op_input.columns if _is_pinned(op_input.spec, name)), None
        )
        self.apart: list[Runner] = []  # The names of views, which have their own counts and draws.
        if len(op_input.columns) > 1 and any(
            op_input.spec[n].kind == "views" for n in op_input.columns
        ):
            self.apart = [] if self.targets else [self._alone(name) for name in op_input.columns]

    def _alone(self, name: str) -> Runner:
        return Runner(self.op, replace(self.op_input, columns=(name,)), self.open_file)

    def run(self, row: Row) -> None:
        values, name = row.values, self.lead
        try:
            if self.lone and (picture := self._usual(row, values[name])):
                self.op._record(ImageWithTargets(row.key, [picture], []), self.op_input.draw_id)
                wanted = row.sinks and name in row.sinks
                values[name] = picture.finish(partial(row.output, name) if wanted else None)
                return
            outputs = {name: partial(row.output, name) for name in row.sinks or ()}
            for number, runner in enumerate(self.apart or [self]):
                key = derive(row.key, _VIEWS_STREAM, number) if number else row.key
                values.update(runner._each(row, values, key, outputs, self.op_input.spec.batched))
        except Exception as error:
            row.fail(tag_failing_op(error, self.name), error)

    def _usual(self, row: Row, value: Any) -> LazyImage | None:
        """The picture of a file or of one (H, W, C) array, which need no search."""
        if type(value) is bytes:
            return LazyImage(self.open_file(value, row.context.seek_index))
        if self.plain and type(value) is np.ndarray and value.ndim == 3 and value.size:
            return LazyImage(value)
        return None

    def _each(self, row: Row, values: Values, key: int, outputs: Outputs, batched: bool) -> Values:
        """Descends through lists and an N axis. Each image there has a draw of its own."""
        lead = values[self.lead]
        if isinstance(lead, list):
            views = self.op_input.spec[self.lead].kind == "views"
            if views and self.targets:
                raise OpError(
                    f"{self.targets[0]!r} lies on none of the views in {self.lead!r}",
                    "leave it out of the map's columns",
                )
            self._check_counts(values)
            batched = batched and views
            rows = [
                self._each(
                    row, self._row(values, index), derive(key, _ITEM_STREAM, index), {}, batched
                )
                for index in range(len(lead))
            ]
            return {name: _gathered(values[name], rows, name) for name in (rows or [{}])[0]}
        rank = getattr(lead, "ndim", 1)
        if rank > 1 and "N" in (
            self.specs[self.lead].layout or layouts.assumed_layout(rank, batched)
        ):
            return self._stack(row, values, key, outputs)
        return self._scenes(row, values, key, outputs, False)

    def _check_counts(self, items: Values) -> None:
        count = len(items[self.lead])
        for name in self.op_input.columns:
            if not rank_of(items[name]) or len(items[name]) != count:
                raise OpError(
                    f"{self.lead!r} holds {count} images, but {name!r} has no entry for each",
                    "give it one for each, or leave it out of the map's columns",
                )

    def _row(self, values: Values, index: int) -> Values:
        return {name: values[name][index] for name in self._columns(values)}

    def _columns(self, values: Values) -> list[str]:
        """The map's columns, and with boxes all others that have an entry for each image."""
        if not self.has_boxes:
            return list(self.op_input.columns)
        count = len(values[self.lead])
        return [
            name
            for name, value in values.items()
            if name in self.specs or (rank_of(value) and len(value) == count)
        ]

    def _stack(self, sample: Row, values: Values, key: int, outputs: Outputs) -> Values:
        stacks = {
            name: _Stack(values[name], self.specs.get(name, Spec()), outputs.get(name, np.empty))
            for name in self._columns(values)
        }
        items = {name: stack.items for name, stack in stacks.items()}
        if not len(items[self.lead]):
            raise OpError("it needs at least one image, but the N axis is empty")
        self._check_counts(items)
        for index in range(len(items[self.lead])):
            places = {name: stack.place for name, stack in stacks.items()}
            row = self._scenes(
                sample, self._row(items, index), derive(key, _ITEM_STREAM, index), places, True
            )
            for name, value in row.items():
                stacks[name].add(value)
        return {name: stack.result for name, stack in stacks.items() if stack.count}

    def _scenes(
        self, row: Row, values: Values, key: int, outputs: Outputs, stacked: bool
    ) -> Values:
        """Each image is a scene with the same key, so that images of one size get one draw."""
        results: Values = {}
        for name in self.images or (None,):
            scene = ImageWithTargets(key, [], [])
            scene.stacked, scene.pinned = stacked, self.pinned
            if name is not None:
                scene.images.append(self._open(row, values[name], self.specs[name]))
            if self.targets:
                opener = partial(self._open, row)
                annotations = Annotations(self.targets, self.op_input.spec, values, opener)
                scene.targets += annotations.targets.values()
                if name is not None and isinstance(values[name], bytes):
                    for target in scene.targets:
                        target.check(scene.size)
            if self.op_input.scope is None:
                self.op._record(scene, self.op_input.draw_id)
            else:
                self._push_natively(row, scene, (self.op_input.scope, key, name))
            if self.targets and not results:
                results = annotations.results(outputs)
            if name is not None:
                results[name] = scene.images[0].finish(outputs.get(name))
        return results

    def _push_natively(self, row: Row, scene: ImageWithTargets, place: object) -> None:
        origins = row.origins = row.origins or {}
        scene.origin = origins.get(place, (0, 0))
        self.op._record(scene, self.op_input.draw_id)
        origins[place] = scene.origin

    def _open(self, row: Row, value: Any, spec: Spec, indices: bool = False) -> LazyImage:
        decodes = self.decodes and spec.kind != "array" and not indices
        if decodes or isinstance(value, bytes | bytearray | memoryview):
            source = self.open_file(value, row.context.seek_index, indices)
            return LazyImage(source, "HW" if indices else "HWC")
        array = as_array(value)
        if not array.size:
            raise OpError(f"it needs at least one pixel, but the image has shape {array.shape}")
        if spec.layout is None and spec.kind == "unknown":
            layout = layouts.layout_from_shape(array.shape)
        else:
            layout = (spec.layout or layouts.assumed_layout(array.ndim)).replace("N", "")
        return LazyImage(layouts.convert(array, layout, "HWC", spec.channels), layout)


def _is_pinned(row: RowSpec, name: str) -> bool:
    """Whether moving a column would make its sizes wrong, or turn its padding into objects."""
    spec = row[name]
    return spec.padded and (f"{name}_size" in row or spec.role in ("boxes", "keypoints"))


def _gathered(before: Any, rows: list[Values], name: str) -> Any:
    """A column of the rows of a list. One that was an array stays an array."""
    if isinstance(before, list):
        return [row[name] for row in rows]
    stack = _Stack(before, Spec(), np.empty)
    for row in rows:
        stack.add(row[name])
    return stack.result


class _Stack:
    """Takes a column apart along its N axis, and puts the results together again."""

    def __init__(self, column: Any, spec: Spec, allocate: Allocate) -> None:
        self.axis = max(0, (spec.layout or "").find("N"))
        self.allocate, self.count = allocate, 0
        self.listed = isinstance(column, list)
        self.items = column if self.listed else np.moveaxis(as_array(column), self.axis, 0)
        self.result: Any = [] if self.listed else None
        self._placed: Array | None = None

    def place(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """The memory of the next result."""
        if self.listed:
            return np.empty(shape, dtype)
        if self.result is None:
            stacked = (*shape[: self.axis], len(self.items), *shape[self.axis :])
            self.result = self.allocate(stacked, dtype)
        place: Array = self.result[(slice(None),) * self.axis + (self.count, ...)]
        if place.shape != shape or place.dtype != dtype:
            raise OpError(
                f"it made one image of a batch {place.dtype} {place.shape} "
                f"and another {dtype} {shape}",
                "follow it with a crop or a resize to one size, and put both before .batch",
            )
        self._placed = place
        return place

    def add(self, value: Any) -> None:
        if self.listed:
            self.result.append(value)
        elif value is not self._placed:
            value = np.asarray(value)
            self.place(value.shape, value.dtype)[...] = value
        self.count += 1
