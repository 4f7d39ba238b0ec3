"""Makes a worker's batch with its large tensors in a slot."""

from __future__ import annotations

import copy
import itertools
from collections import Counter, UserDict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate
from torch.utils.data._utils import collate

from dataflow.torch.dataloader.slots import Column, Slot, Slots, aligned

Path = tuple[Any, ...]  # The keys that lead to a value in a sample or a batch.

_LEAST_BYTES = 1 << 14  # Smaller tensors are not worth a step in Python each.
_DEEPEST, _WIDEST = 4, 64  # How far a sample is searched for tensors.
_NUMBERS = "biuf"


def collate_in_slot(first: Any, rest: Iterator[Any], count: int, slots: Slots) -> Any:
    """What `default_collate` gives for `count` samples.

    Each sample is copied to its row while it is still in the processor's cache, and then dropped.
    A tensor that is unlike the first sample's stays where it is, for torch to stack or refuse.
    """
    found = {path: _as_tensor(value) for path, value in large_tensors(first)}
    stacks = collate.default_collate_fn_map[torch.Tensor] is collate.collate_tensor_fn
    room = sum(aligned(count * tensor.nbytes) for tensor in found.values())
    if not (stacks and (slot := slots.take(room))):
        return default_collate([first, *rest])
    columns = {path: slot.allocate(t.dtype, (count, *t.shape)) for path, t in found.items()}
    rows = {path: column.tensor.unbind() for path, column in columns.items()}
    moved = []
    for number, sample in enumerate(itertools.chain([first], rest)):
        for path in columns:
            sample = _replaced(sample, path, _copy_to, rows[path][number])
        moved.append(sample)
    by_first_row = {id(rows[path][0]): path for path in columns}

    def stack(tensors: Sequence[torch.Tensor], **named: Any) -> Any:
        path = by_first_row.get(id(tensors[0]))
        if path is None:
            return collate.collate_tensor_fn(tensors, **named)
        if any(one is not row for one, row in zip(tensors, rows[path], strict=True)):
            return collate.collate_tensor_fn([_as_tensor(one) for one in tensors], **named)
        sent.append(columns[path])
        return columns[path]

    sent: list[Column] = []
    functions = {**collate.default_collate_fn_map, torch.Tensor: stack}
    batch = collate.collate(moved, collate_fn_map=functions)
    if sent:
        slot.mark_sent()
    return batch


def move_to_slot(batch: Any, slots: Slots) -> Any:
    """The result of a user's `collate_fn`, with the tensors that torch would copy in a slot."""
    tensors = [pair for pair in large_tensors(batch, 0) if isinstance(pair[1], torch.Tensor)]
    uses = Counter(tensor.untyped_storage().data_ptr() for _, tensor in tensors)
    found = [(path, t) for path, t in tensors if _is_worth_moving(t) and uses[t.data_ptr()] == 1]
    room = sum(aligned(tensor.nbytes) for _, tensor in found)
    if not (found and (slot := slots.take(room))):
        return batch
    for path, _ in found:
        batch = _replaced(batch, path, _copy_into, slot)
    slot.mark_sent()
    return batch


def large_tensors(
    value: Any, least: int = _LEAST_BYTES, path: Path = ()
) -> Iterator[tuple[Path, Any]]:
    """The large tensors and arrays of plain numbers, with their paths."""
    if _is_plain(value):
        if value.nbytes >= least:
            yield path, value
    elif len(path) < _DEEPEST and _is_container(value) and len(value) <= _WIDEST:
        for key, part in enumerate(value) if isinstance(value, list | tuple) else value.items():
            yield from large_tensors(part, least, (*path, key))


def _is_container(value: Any) -> bool:
    """Whether `_replaced` can rebuild it. Hugging Face's processors give a `UserDict`."""
    kind = type(value)
    named = isinstance(value, tuple) and hasattr(kind, "_make")
    return kind in (tuple, list, dict) or named or isinstance(value, UserDict)


def _is_plain(value: Any) -> bool:
    if type(value) is np.ndarray:
        usual = value.dtype.kind in _NUMBERS and value.dtype.isnative and value.itemsize <= 8
        return bool(usual and value.flags.writeable and min(value.strides, default=0) >= 0)
    return (
        type(value) is torch.Tensor
        and value.is_cpu
        and value.layout is torch.strided
        and not (value.requires_grad or value.is_nested or value.is_quantized)
    )


def _is_worth_moving(value: torch.Tensor) -> bool:
    """Whether it is large, is all of its memory, in order, and not yet shared."""
    return (
        value.nbytes >= _LEAST_BYTES
        and value.is_contiguous()
        and value.untyped_storage().nbytes() == value.nbytes
        and not value.untyped_storage().is_shared()
    )


def _as_tensor(value: Any) -> torch.Tensor:
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


def _copy_to(value: Any, row: torch.Tensor) -> Any:
    if _is_plain(value) and value.shape == row.shape:
        tensor = _as_tensor(value)
        if tensor.dtype == row.dtype:
            return row.copy_(tensor)
    return value


def _copy_into(tensor: torch.Tensor, slot: Slot) -> Column:
    column = slot.allocate(tensor.dtype, tensor.shape)
    column.tensor.copy_(tensor)
    return column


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
