"""Makes a batch with its large tensors in a slot."""

from __future__ import annotations

import copy
from collections import Counter, UserDict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate
from torch.utils.data._utils import collate

from dataflow.core.arrays import Allocate, Array
from dataflow.ops.foreign.held import is_tv_image
from dataflow.torch.dataloader.slots import Column, OwnMemory, Slot, Slots, aligned

Path = tuple[Any, ...]  # The keys that lead to a value in a sample or a batch.
Make = Callable[[int, Allocate], Any]  # Gives the sample with that number in its batch.

_IMAGE = (0,)  # Its path in the item of a known folder.
_LEAST_BYTES = 1 << 14  # Smaller tensors are not worth a step in Python each.
_DEEPEST, _WIDEST = 4, 64  # How far a sample is searched for tensors.
_NUMBERS = "biuf"  # Kinds of dtype.


def collate_in_slot(first: Any, make: Make, count: int, slots: Slots | OwnMemory) -> Any:
    """What `default_collate` gives for `count` samples, of which `make` gives all but the first.

    A kernel writes a known folder's image to its row. Other tensors are copied there while they
    are still in the processor's cache. One that is unlike the first sample's stays where it is,
    for torch to stack or refuse.
    """
    found = dict(large_tensors(first))
    if isinstance(slots, OwnMemory):  # Outside a worker, torch may keep the samples' strides.
        found = {path: tensor for path, tensor in found.items() if tensor.is_contiguous()}
    room = sum(aligned(count * tensor.nbytes) for tensor in found.values())
    if not (found and _stacks_as_usual() and (slot := slots.take(room))):
        return default_collate([first, *(make(number, np.empty) for number in range(1, count))])
    columns = {path: slot.allocate(t.dtype, (count, *t.shape)) for path, t in found.items()}
    rows = {path: column.tensor.unbind() for path, column in columns.items()}
    images = _as_array(columns[_IMAGE].tensor) if _IMAGE in columns else None
    moved = []
    for number in range(count):
        allocate = np.empty if images is None else partial(_if_it_fits, images[number])
        sample = make(number, allocate) if number else first
        for path in columns:
            sample = _replaced(sample, path, _copy_to, rows[path][number])
        moved.append(sample)
    by_first_row = {id(rows[path][0]): path for path in columns}

    def stack(tensors: Sequence[Any], **named: Any) -> Any:
        path = by_first_row.get(id(tensors[0]))
        if path is None:
            return collate.collate_tensor_fn(tensors, **named)
        if any(one is not row for one, row in zip(tensors, rows[path], strict=True)):
            tensors = [torch.as_tensor(t) if type(t) is np.ndarray else t for t in tensors]
            return collate.collate_tensor_fn(tensors, **named)
        return slot.deliver(columns[path])

    functions = {**collate.default_collate_fn_map, torch.Tensor: stack}
    batch = collate.collate(moved, collate_fn_map=functions)
    slot.finish()
    return batch


def _stacks_as_usual() -> bool:
    """A program may register functions of its own with `default_collate`."""
    usual = {torch.Tensor: collate.collate_tensor_fn, np.ndarray: collate.collate_numpy_array_fn}
    functions = collate.default_collate_fn_map
    return all(functions.get(kind) is function for kind, function in usual.items())


def _as_array(tensor: torch.Tensor) -> Array | None:
    """None for a dtype that no fused transform gives."""
    return tensor.numpy() if tensor.dtype in (torch.uint8, torch.float32) else None


def _if_it_fits(row: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    return row if row.shape == shape and row.dtype == dtype else np.empty(shape, dtype)


def move_to_slot(batch: Any, slots: Slots) -> Any:
    """The result of a user's `collate_fn`, with the tensors that torch would copy in a slot."""
    tensors = [pair for pair in _tensors(batch) if isinstance(pair[1], torch.Tensor)]
    tensors = [(path, t) for path, t in tensors if t.layout is torch.strided and not t.is_nested]
    uses = Counter(tensor.untyped_storage().data_ptr() for _, tensor in tensors)
    found = [(path, t) for path, t in tensors if _is_worth_moving(t) and uses[t.data_ptr()] == 1]
    room = sum(aligned(tensor.nbytes) for _, tensor in found)
    if not (found and (slot := slots.take(room))):
        return batch
    for path, _ in found:
        batch = _replaced(batch, path, _copy_into, slot)
    slot.finish()
    return batch


def large_tensors(sample: Any) -> Iterator[tuple[Path, torch.Tensor]]:
    """A sample's large tensors and arrays of plain numbers, with their paths."""
    for path, value in _tensors(sample):
        if (tensor := _as_stacked(value)) is not None and tensor.nbytes >= _LEAST_BYTES:
            yield path, tensor


def _tensors(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, torch.Tensor | np.ndarray):
        yield path, value
    elif len(path) < _DEEPEST and _is_container(value) and len(value) <= _WIDEST:
        for key, part in enumerate(value) if isinstance(value, list | tuple) else value.items():
            yield from _tensors(part, (*path, key))


def _is_container(value: Any) -> bool:
    """Whether `_replaced` can rebuild it. Hugging Face's processors give a `UserDict`."""
    kind = type(value)
    named = isinstance(value, tuple) and hasattr(kind, "_make")
    return kind in (tuple, list, dict) or named or isinstance(value, UserDict)


def _as_stacked(value: Any) -> torch.Tensor | None:
    """The plain tensor that `default_collate` would treat it as, if there is one."""
    if type(value) is np.ndarray:
        usual = value.dtype.kind in _NUMBERS and value.dtype.isnative and value.itemsize <= 8
        strides = all(stride >= 0 and not stride % value.itemsize for stride in value.strides)
        return torch.from_numpy(value) if usual and strides and value.flags.writeable else None
    if is_tv_image(value) and type(value) not in collate.default_collate_fn_map:
        value = value[...]  # Like stacking, this keeps the subclass only if the program says so.
    return value if _is_plain(value) else None


def _is_plain(value: Any) -> bool:
    return (
        type(value) is torch.Tensor
        and value.is_cpu
        and value.layout is torch.strided
        and not (value.requires_grad or value.is_nested or value.is_quantized)
    )


def _is_worth_moving(value: torch.Tensor) -> bool:
    """Whether it is large, is all of its memory, in order, and not yet shared."""
    return (
        _is_plain(value)
        and value.nbytes >= _LEAST_BYTES
        and value.is_contiguous()
        and value.untyped_storage().nbytes() == value.nbytes
        and not value.untyped_storage().is_shared()
    )


def _copy_to(value: Any, row: torch.Tensor) -> Any:
    tensor = _as_stacked(value)
    if tensor is None or tensor.shape != row.shape or tensor.dtype != row.dtype:
        return value
    return row if tensor.data_ptr() == row.data_ptr() else row.copy_(tensor)


def _copy_into(tensor: torch.Tensor, slot: Slot) -> Column:
    column = slot.allocate(tensor.dtype, tensor.shape)
    column.tensor.copy_(tensor)
    return slot.deliver(column)


def _replaced(value: Any, path: Sequence[Any], change: Callable[..., Any], argument: Any) -> Any:
    """`value` with what lies at `path` changed. The dataset's containers are only copied."""
    if not path:
        return change(value, argument)
    key, *rest = path
    if not _is_container(value):
        return value
    if isinstance(value, list | tuple):
        if key not in range(len(value)):
            return value
        parts = list(value)
        parts[key] = _replaced(parts[key], rest, change, argument)
        return getattr(value, "_make", type(value))(parts)
    if key not in value:
        return value
    clone = copy.copy(value)
    clone[key] = _replaced(value[key], rest, change, argument)
    return clone
