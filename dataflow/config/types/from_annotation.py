"""Chooses the `ValueType` that reads an argument, from the argument's annotation."""

from __future__ import annotations

import os
import types
import typing
from collections import abc
from typing import Any, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dataflow.config.types import basic, objects
from dataflow.config.types.basic import ValueType
from dataflow.dataset import Dataset
from dataflow.ops.base import Op

_BY_ANNOTATION: dict[Any, type[ValueType]] = {
    None: basic.Null,
    type(None): basic.Null,
    bool: basic.Bool,
    int: basic.Int,
    float: basic.Number,
    str: basic.Text,
    abc.Callable: objects.Function,
    np.dtype: basic.Dtype,
    np.ndarray: objects.Array,
}
_ARRAYS = get_args(ArrayLike)


def type_for(hint: Any) -> ValueType:
    if hint == DTypeLike:
        return basic.Dtype()
    if hint == ArrayLike:
        return objects.Array()
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is typing.Annotated:
        return basic.Drawn() if "drawn" in arguments[1:] else type_for(arguments[0])
    if origin is typing.Literal:
        return basic.Choice(arguments)
    if origin in (typing.Union, types.UnionType):
        others = [argument for argument in arguments if argument not in _ARRAYS]
        # `ArrayLike | X` is flattened into one union, with `str` among ArrayLike's members.
        if _ARRAYS and len(arguments) - len(others) == len(_ARRAYS):
            return _union([basic.Text(), objects.Array(), *map(type_for, others)])
        return _union([type_for(argument) for argument in arguments])
    if hasattr(origin, "__value__"):  # An alias made by a `type` statement.
        return type_for(origin.__value__)
    if isinstance(origin, abc.Hashable) and origin in _BY_ANNOTATION:
        return _BY_ANNOTATION[origin]()
    return _type_for_class(origin, arguments) if isinstance(origin, type) else objects.Anything()


def _type_for_class(origin: type, arguments: tuple[Any, ...]) -> ValueType:
    if issubclass(origin, os.PathLike):
        return objects.PathOrUrl()
    if issubclass(origin, Op | Dataset):
        return objects.Nested("op" if issubclass(origin, Op) else "dataset")
    if origin in (dict, abc.Mapping):
        keys, values = arguments or (str, Any)
        return basic.DictOf(type_for(keys), type_for(values))
    if origin is tuple and arguments and arguments[-1] is not Ellipsis:
        return basic.TupleOf([type_for(argument) for argument in arguments])
    if origin in (tuple, list, abc.Sequence, abc.Iterable, abc.Collection):
        each = type_for(arguments[0] if arguments else Any)
        return basic.ListOf(each, tuple if origin is tuple else list)
    return objects.Anything()


def _union(options: list[ValueType]) -> ValueType:
    """One flat union, without the members that another member already reads."""
    options = [m for o in options for m in (o.members if isinstance(o, basic.AnyOf) else [o])]
    kinds = {type(member) for member in options}
    if objects.PathOrUrl in kinds or basic.Dtype in kinds:
        options = [member for member in options if type(member) is not basic.Text]
    if objects.Nested in kinds:  # Reading an op already covers dotted paths.
        options = [member for member in options if type(member) is not objects.Function]
    options.sort(key=lambda member: isinstance(member, objects.Anything))
    return options[0] if len(options) == 1 else basic.AnyOf(options)
