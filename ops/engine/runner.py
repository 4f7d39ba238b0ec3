"""Runs an image op on a row: finds each image, records the op on it and computes the result."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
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
from dataflow.ops.deferred import is_deferred
from dataflow.ops.engine.image_with_targets import ImageWithTargets
from dataflow.ops.engine.lazy_image import LazyImage, tag_failing_op
from dataflow.ops.engine.targets import Annotations, rank_of

Values = dict[str, Any]
Outputs = Mapping[str, Allocate]

# The first counter of `derive(key, ...)`, which gives each image of a row draws of its own.
_ITEM_STREAM = 0  # The items of a list, or of an N axis.
_VIEWS_STREAM = 1  # The columns of views after the first.


def through_lists(spec: Spec, change: Callable[[Spec, bool], Spec], batched: bool = False) -> Spec:
    """`spec` with `change` applied to its arrays, inside any lists, and told if they have N."""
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
    """Runs one op, often a fused one, on the columns of a map.

    `open_file` is the `open` of the op's own `Decode`, or of the default one.
    """

    def __init__(self, op: Op, op_input: OpInput, open_file: Callable[..., Any]) -> None:
        self.op, self.op_input, self.name = op, op_input, op.name
        self.open_file, self.decodes = open_file, op._decoder is not None
        self.images, self.batched = op_input.images, op_input.spec.batched
        self.targets = [name for name in op_input.columns if name not in self.images]
        self.specs = {name: op_input.spec[name].leaf for name in op_input.columns}
        self.first = (self.images or op_input.columns)[0]
        self.single = len(self.images) == 1 and not self.targets and op_input.scope is None
        spec = self.specs[self.first]
        layout = spec.layout or (None if self.batched else "HWC")
        self.is_hwc = spec.kind == "array" and layout == "HWC"  # If its rank is 3.
        self.has_boxes = any(op_input.spec[name].role == "boxes" for name in self.targets)
        self.pinned = next((n for n in op_input.columns if _is_pinned(op_input.spec, n)), None)
        # Each column of views has its own count and its own draws, and so its own runner.
        self.apart: list[Runner] = []
        has_views = any(op_input.spec[name].kind == "views" for name in self.images)
        if has_views and len(self.images) > 1 and not self.targets:
            inputs = (replace(op_input, columns=(name,)) for name in self.images)
            self.apart = [Runner(op, alone, open_file) for alone in inputs]

    def run(self, row: Row) -> None:
        values, name = row.values, self.first
        try:
            if self.single and (image := self._open_quickly(row, values[name])):
                self.op._record(ImageWithTargets(row.key, [image], []), self.op_input.draw_id)
                wanted = row.sinks and name in row.sinks
                values[name] = image.finish(partial(row.output, name) if wanted else None)
                return
            outputs = {name: partial(row.output, name) for name in row.sinks or ()}
            for number, runner in enumerate(self.apart or [self]):
                key = derive(row.key, _VIEWS_STREAM, number) if number else row.key
                values.update(runner._descend(row, values, key, outputs, self.batched))
        except Exception as error:
            row.fail(tag_failing_op(error, self.name), error)

    def _open_quickly(self, row: Row, value: Any) -> LazyImage | None:
        """The common cases: a file, one (H, W, C) array, a deferred image. Otherwise None."""
        if type(value) is bytes:
            return LazyImage(self.open_file(value, row.context.seek_index))
        if self.is_hwc and type(value) is np.ndarray and value.ndim == 3 and value.size:
            return LazyImage(value)
        return self._open_deferred(value, self.specs[self.first]) if is_deferred(value) else None

    def _open_deferred(self, value: Any, spec: Spec) -> LazyImage | None:
        """Continue a deferred Pillow image's pending work. None if it must be read as an array."""
        decoder = self.op._decoder if spec.kind != "array" else None
        mode = "unchanged" if decoder is None else decoder.mode
        if mode == "RGBA" or spec.layout not in (None, "HWC"):
            return None
        value = value if mode in ("unchanged", value.mode) else value.convert(mode)
        image: LazyImage | None = value._lazy_image() if is_deferred(value) else None
        if image is not None and decoder is None and value.mode == "L":
            image.layout = "HW"
        return image

    def _descend(
        self, row: Row, values: Values, key: int, outputs: Outputs, batched: bool
    ) -> Values:
        """Run the op on each image in lists and along an N axis, with a draw for each."""
        first = values[self.first]
        if isinstance(first, list):
            views = self.op_input.spec[self.first].kind == "views"
            if views and self.targets:
                raise OpError(
                    f"{self.targets[0]!r} lies on none of the views in {self.first!r}",
                    "leave it out of the map's columns",
                )
            batched = batched and views
            results = [self._descend(row, *item, {}, batched) for item in self._items(values, key)]
            return {name: _gather(values[name], results, name) for name in (results or [{}])[0]}
        rank = getattr(first, "ndim", 1)
        layout = self.specs[self.first].layout
        if rank > 1 and "N" in (layout or layouts.assumed_layout(rank, batched)):
            return self._run_stack(row, values, key, outputs)
        return self._run_images(row, values, key, outputs, False)

    def _items(self, items: Values, key: int) -> Iterator[tuple[Values, int]]:
        """The values and the key of each image in a list or along an N axis."""
        count = len(items[self.first])
        for name in self.op_input.columns:
            if not rank_of(items[name]) or len(items[name]) != count:
                raise OpError(
                    f"{self.first!r} holds {count} images, but {name!r} has no entry for each",
                    "give it one for each, or leave it out of the map's columns",
                )
        names = self._columns(items)
        for index in range(count):
            yield {name: items[name][index] for name in names}, derive(key, _ITEM_STREAM, index)

    def _columns(self, values: Values) -> list[str]:
        """The map's columns. With boxes, also any other that has an entry for each image."""
        if not self.has_boxes:
            return list(self.op_input.columns)
        count = len(values[self.first])
        return [
            name
            for name, value in values.items()
            if name in self.specs or (rank_of(value) and len(value) == count)
        ]

    def _run_stack(self, row: Row, values: Values, key: int, outputs: Outputs) -> Values:
        stacks = {
            name: _Stack(values[name], self.specs.get(name, Spec()), outputs.get(name, np.empty))
            for name in self._columns(values)
        }
        items = {name: stack.items for name, stack in stacks.items()}
        if not len(items[self.first]):
            raise OpError("it needs at least one image, but the N axis is empty")
        into_stacks = {name: stack.next_item for name, stack in stacks.items()}
        for item, item_key in self._items(items, key):
            for name, value in self._run_images(row, item, item_key, into_stacks, True).items():
                stacks[name].add(value)
        return {name: stack.result for name, stack in stacks.items() if stack.count}

    def _run_images(
        self, row: Row, values: Values, key: int, outputs: Outputs, stacked: bool
    ) -> Values:
        """Run the op on each image column with the same key, so that equal sizes get one draw."""
        results: Values = {}
        for name in self.images or (None,):
            annotated = ImageWithTargets(key, [], [])
            annotated.stacked, annotated.pinned = stacked, self.pinned
            if name is not None:
                annotated.images.append(self._open(row, values[name], self.specs[name]))
            if self.targets:
                opener = partial(self._open, row)
                annotations = Annotations(self.targets, self.op_input.spec, values, opener)
                annotated.targets += annotations.targets.values()
                if name is not None and isinstance(values[name], bytes):
                    for target in annotated.targets:
                        target.check(annotated.size)
            if self.op_input.scope is None:
                self.op._record(annotated, self.op_input.draw_id)
            else:
                origins = row.origins = row.origins or {}
                annotated.origin = origins.get((self.op_input.scope, key, name), (0, 0))
                self.op._record(annotated, self.op_input.draw_id)
                origins[self.op_input.scope, key, name] = annotated.origin
            if self.targets and not results:
                results = annotations.results(outputs)
            if name is not None:
                results[name] = annotated.images[0].finish(outputs.get(name))
        return results

    def _open(self, row: Row, value: Any, spec: Spec, indices: bool = False) -> LazyImage:
        if is_deferred(value) and not indices and (image := self._open_deferred(value, spec)):
            return image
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


def _is_pinned(row_spec: RowSpec, name: str) -> bool:
    """Whether moving a column would make its sizes wrong, or turn its padding into objects."""
    spec = row_spec[name]
    return spec.padded and (f"{name}_size" in row_spec or spec.role in ("boxes", "keypoints"))


def _gather(before: Any, results: list[Values], name: str) -> Any:
    """One column of a list's results. A column that was an array stays an array."""
    if isinstance(before, list):
        return [result[name] for result in results]
    stack = _Stack(before, Spec(), np.empty)
    for result in results:
        stack.add(result[name])
    return stack.result


class _Stack:
    """Takes a column apart along its N axis, and puts the results together again."""

    def __init__(self, column: Any, spec: Spec, allocate: Allocate) -> None:
        self.axis = max(0, (spec.layout or "").find("N"))
        self.allocate, self.count = allocate, 0
        self.listed = isinstance(column, list)
        self.items = column if self.listed else np.moveaxis(as_array(column), self.axis, 0)
        self.result: Any = [] if self.listed else None
        self._last_item: Array | None = None

    def next_item(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """The memory of the next result."""
        if self.listed:
            return np.empty(shape, dtype)
        if self.result is None:
            stacked = (*shape[: self.axis], len(self.items), *shape[self.axis :])
            self.result = self.allocate(stacked, dtype)
        item: Array = self.result[(slice(None),) * self.axis + (self.count, ...)]
        if item.shape != shape or item.dtype != dtype:
            raise OpError(
                f"it made one image of a batch {item.dtype} {item.shape} "
                f"and another {dtype} {shape}",
                "follow it with a crop or a resize to one size, and put both before .batch",
            )
        self._last_item = item
        return item

    def add(self, value: Any) -> None:
        if self.listed:
            self.result.append(value)
        elif value is not self._last_item:
            value = np.asarray(value)
            self.next_item(value.shape, value.dtype)[...] = value
        self.count += 1
