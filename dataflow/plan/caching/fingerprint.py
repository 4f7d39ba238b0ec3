"""A digest of Python values, functions included, that is the same in every process.

A pickle is not: it names functions without their code, and varies with the order of sets and
with which equal strings are one and the same.
"""

from __future__ import annotations

import contextlib
import copyreg
import dataclasses
import dis
import importlib.util
import os
import site
import sys
import sysconfig
from collections import ChainMap
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
import xxhash

from dataflow.core.arrays import to_numpy

_ATOMS = (type(None), type(...), bool, int, float, complex, str)
_CLASS_BOOKKEEPING = ("_abc_impl", "__dict__", "__weakref__", "__slotnames__", "__module__")


class Opaque(Exception):
    """A value cannot be looked into. The text names its type."""


def fingerprint(values: Iterable[Any], shallow: bool = False) -> str:
    """Raises `Opaque`. If `shallow`, functions and others' objects count by their `id` alone."""
    digest = _Digest(shallow, ChainMap())
    for value in values:
        try:
            digest.add(value)
        except Opaque:
            raise
        except Exception as error:
            raise Opaque(f"value that raises {type(error).__name__}") from error
    return digest.state.hexdigest()


class _Digest:
    def __init__(self, shallow: bool, seen: ChainMap[int, tuple[int, Any]], count: int = 0) -> None:
        self.state = xxhash.xxh3_128()
        self._shallow = shallow
        self._seen = seen  # Each object is added once, and kept so that its id is not reused.
        self._count = count

    def add(self, value: Any) -> None:
        kind = type(value)
        if kind in _ATOMS:
            self._feed(kind.__name__, repr(value).encode())
        elif kind in (bytes, bytearray):
            self._feed("bytes", value)
        elif kind in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
            self._feed(f"{value.dtype} {value.shape}", data)
        elif id(value) in self._seen:
            self._feed(f"again {self._seen[id(value)][0]}")
        else:
            if kind not in (tuple, frozenset):  # Python shares equal ones as it pleases.
                self._count += 1
                self._seen[id(value)] = self._count, value
            self._feed("(")
            for part in self._parts(value):
                self.add(part)
            self._feed(")")

    def _feed(self, tag: str, data: Any = b"") -> None:
        self.state.update(f"{tag} {len(data)}:".encode())
        self.state.update(data)

    def _alone(self, value: Any) -> str:
        digest = _Digest(self._shallow, self._seen.new_child(), self._count)
        digest.add(value)
        return digest.state.hexdigest()

    def _parts(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if isinstance(value, np.dtype) and value.isbuiltin == 1:
            return "dtype", value.str
        if kind in (list, tuple):
            return kind.__name__, *value
        if kind in (dict, MappingProxyType):
            return "dict", *(part for item in value.items() for part in item)
        if kind in (set, frozenset):
            return "set", *sorted(map(self._alone, value))
        if self._shallow and not kind.__module__.startswith("dataflow."):
            return "id", id(value)
        if isinstance(value, ModuleType):
            return "module", value.__name__, _version(value.__name__)
        if isinstance(value, FunctionType):
            return _function(value)
        if isinstance(value, CodeType):
            return _code(value)
        if isinstance(value, type):
            return _class(value)
        return _instance(value)


def _instance(value: Any) -> Iterable[Any]:
    kind = type(value)
    if isinstance(value, staticmethod | classmethod):
        return kind, value.__func__
    if isinstance(value, property | cached_property):
        return kind, value.fget if isinstance(value, property) else value.func
    if hasattr(kind, "cache_info"):
        return "memoised", value.__wrapped__
    if hasattr(kind, "detach") and hasattr(kind, "numpy"):  # A tensor's pickle holds addresses.
        return (
            kind,
            str(value.dtype),
            to_numpy(value.float() if "bfloat" in str(value.dtype) else value),
        )
    if dataclasses.is_dataclass(value) and kind.__module__.startswith("dataflow."):
        return kind, *(getattr(value, field.name, None) for field in dataclasses.fields(value))
    if hasattr(kind, "__self__") and isinstance(getattr(value, "__func__", None), FunctionType):
        return "method", value.__func__, value.__self__
    try:
        reducer = copyreg.dispatch_table.get(kind)
        reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:
        raise Opaque(kind.__name__) from None
    if isinstance(reduced, str):
        return kind, getattr(value, "__module__", None), reduced
    make, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if isinstance(state, dict):  # What was computed on first use says nothing new.
        state = {k: v for k, v in state.items() if not _is_memo(kind, k)}
    return kind, make, arguments, state, list(items or ()), list(pairs or ())


def _is_memo(kind: type, name: object) -> bool:
    return isinstance(name, str) and isinstance(getattr(kind, name, None), cached_property)


def _function(function: FunctionType) -> Iterator[Any]:
    module = function.__globals__.get("__name__")
    yield function.__qualname__
    if _is_installed(module):
        yield _library_name(module), _version(module)
        if "<" not in function.__qualname__:
            yield getattr(function, "__wrapped__", None)
            return
    yield function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)
    names = sorted({name for code in _nested(function.__code__) for name in code.co_names})
    used = [_content(cell) for cell in function.__closure__ or ()]
    if not _is_installed(module):
        used += _own_imports(function)  # First, since an import can add a global to a package.
        used += [function.__globals__[name] for name in names if name in function.__globals__]
    yield used
    # Of the user's own modules, it may use any attribute that its code names.
    modules = list(used)
    for own in modules:
        if isinstance(own, ModuleType) and not _is_installed(own.__name__):
            found = {name: vars(own)[name] for name in names if name in vars(own)}
            modules += [m for m in found.values() if isinstance(m, ModuleType) and m not in modules]
            yield found, _text(own)


def _text(module: ModuleType) -> bytes | None:
    """Workers import the file as it is now, which may not be as this process once found it."""
    try:
        return Path(vars(module).get("__file__") or "").read_bytes()
    except OSError:
        return None


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _own_imports(function: FunctionType) -> Iterator[ModuleType]:
    """The user's modules that a function imports as it runs, which may be only in the workers."""
    for code in _nested(function.__code__):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME" and (level.argval or not _is_installed(step.argval)):
                with contextlib.suppress(ImportError):
                    scope = function.__globals__
                    yield __import__(step.argval, scope, None, members.argval, level.argval)


def _code(code: CodeType) -> Iterable[Any]:
    """Without the file and the line numbers, so that moving a function changes nothing."""
    signature = code.co_argcount, code.co_kwonlyargcount, code.co_varnames
    handlers = getattr(code, "co_exceptiontable", None)
    return sys.version_info[:2], code.co_code, code.co_consts, code.co_names, signature, handlers


def _class(kind: type) -> Iterable[Any]:
    if _is_installed(kind.__module__):
        return _library_name(kind.__module__), kind.__qualname__, _version(kind.__module__)
    members = {
        name: member
        for name, member in vars(kind).items()
        if name not in _CLASS_BOOKKEEPING
        and (not name.startswith("__") or isinstance(member, FunctionType))
        and type(member).__name__ not in ("member_descriptor", "_tuplegetter")
    }
    return kind.__qualname__, kind.__bases__, members


def _library_name(module: str | None) -> str | None:
    """Our own modules count as one, so that moving code does not change a key."""
    return "dataflow" if module and module.startswith("dataflow.") else module


def _version(module: str | None) -> str:
    return str(getattr(sys.modules.get((module or "").partition(".")[0]), "__version__", ""))


def _is_installed(name: str | None) -> bool:
    """Whether a module is a library's, so that its name and version stand for its code."""
    package = (name or "__main__").partition(".")[0]
    if package == "dataflow" or package in sys.builtin_module_names:
        return True
    if (module := sys.modules.get(package)) is not None:
        spec = getattr(module, "__spec__", None)
    else:
        spec = importlib.util.find_spec(package)
    if spec is None or package == "__main__":
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    return all(place == "frozen" or place.startswith(_library_folders()) for place in places)


@cache
def _library_folders() -> tuple[str, ...]:
    folders = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
    return tuple(os.path.join(folder, "") for folder in folders)
