"""Fuses the Hugging Face processors that a user's function names, as the usual lambda does."""

from __future__ import annotations

import copy
import dis
import functools
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType
from typing import Any

from dataflow.ops.foreign.drop_in import drop_in
from dataflow.ops.foreign.equivalents import torchvision_name
from dataflow.ops.foreign.libraries.hugging_face import is_processor
from dataflow.ops.function import Function, UserFunction

# A copy of a function that does one of these would not act on the original's variables.
_REBINDS = {"STORE_GLOBAL", "DELETE_GLOBAL"}
_SEES_GLOBALS = {"globals", "eval", "exec"}


@dataclass(frozen=True)
class ProcessorFunction(Function):
    """A plain function that calls a processor which we know."""

    @functools.cached_property
    def _function(self) -> UserFunction:
        return UserFunction(with_fused_processors(self.fn))

    def describe(self) -> str:
        return f"{self.name} [its image processor is fused]"


def as_op(item: Any) -> Any:
    """A `ProcessorFunction` for a function that names a known processor, or else `item`."""
    function = item.fn if type(item) is Function else item
    fuses = type(function) is FunctionType and with_fused_processors(function) is not function
    return ProcessorFunction(function) if fuses else item


def with_fused_processors(step: Any) -> Any:
    """A copy of a function or a `Lambda` that calls drop-ins, or `step` if it names none."""
    if torchvision_name(step) == "Lambda":
        if (function := with_fused_processors(step.lambd)) is step.lambd:
            return step
        (changed := copy.copy(step)).lambd = function
        return changed
    return _rebound(step) if type(step) is FunctionType else step


class _Globals(dict[str, Any]):
    """Some names, over a module's own, which are looked up as they are at the time."""

    def __init__(self, module: dict[str, Any], swapped: dict[str, Any]) -> None:
        # The interpreter reads names such as `__package__` without calling `__missing__`.
        super().__init__({n: v for n, v in module.items() if n.startswith("__")}, **swapped)
        self._module = module

    def __missing__(self, name: str) -> Any:
        return self._module[name]


def _rebound(function: FunctionType) -> Callable[..., Any]:
    code, module = function.__code__, function.__globals__
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    names = {name for part in _nested(code) for name in part.co_names}
    of_module = _drop_ins({name: module.get(name) for name in names})
    captured = _drop_ins({name: _content(cell) for name, cell in cells.items()})
    if not (of_module or captured) or names & _SEES_GLOBALS or _rebinds(code, captured):
        return function
    closure = tuple(CellType(captured[n]) if n in captured else cell for n, cell in cells.items())
    fused = FunctionType(code, _Globals(module, of_module), None, function.__defaults__, closure)
    fused.__kwdefaults__ = function.__kwdefaults__

    @functools.wraps(function)
    def call(*given: Any, **named: Any) -> Any:
        same = all(module.get(name) is new.__wrapped__ for name, new in of_module.items())
        same &= all(_content(cells[name]) is new.__wrapped__ for name, new in captured.items())
        return (fused if same else function)(*given, **named)

    return call


def _drop_ins(values: dict[str, Any]) -> dict[str, Any]:
    found = {name: drop_in(value) for name, value in values.items() if is_processor(value)}
    return {name: new for name, new in found.items() if new is not None}


def _rebinds(code: CodeType, captured: dict[str, Any]) -> bool:
    return any(
        step.opname in _REBINDS or (step.opname == "STORE_DEREF" and step.argval in captured)
        for part in _nested(code)
        for step in dis.get_instructions(part)
    )


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _content(cell: CellType) -> Any:
    with suppress(ValueError):  # The variable has no value yet.
        return cell.cell_contents
