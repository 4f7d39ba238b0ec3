"""From a type annotation to the form that its values have in YAML."""

from __future__ import annotations

import os
import types
import typing
from collections import abc
from typing import Any, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dataflow.config.types import basic, objects
from dataflow.config.types.basic import Form
from dataflow.config.types.objects import Location
from dataflow.dataset import Dataset
from dataflow.ops.base import Op

_PLAIN: dict[Any, type[Form]] = {
    None: basic.Null,
    type(None): basic.Null,
    bool: basic.Flag,
    int: basic.Int,
    float: basic.Number,
    str: basic.Text,
    abc.Callable: objects.Function,
    np.dtype: objects.Dtype,
    np.ndarray: objects.Array,
}
_ARRAYS = get_args(ArrayLike)


def form_of(hint: Any) -> Form:
    if hint == DTypeLike:
        return objects.Dtype()
    if hint == ArrayLike:
        return objects.Array()
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is typing.Annotated:
        return basic.Drawn() if "drawn" in arguments[1:] else form_of(arguments[0])
    if origin is typing.Literal:
        return basic.Choice(arguments)
    if origin in (typing.Union, types.UnionType):
        others = [argument for argument in arguments if argument not in _ARRAYS]
        if _ARRAYS and len(arguments) - len(others) == len(_ARRAYS):  # ArrayLike, dissolved.
            return _union([basic.Text(), objects.Array(), *map(form_of, others)])
        return _union([form_of(argument) for argument in arguments])
    if hasattr(origin, "__value__"):  # An alias made by a `type` statement.
        return form_of(origin.__value__)
    if isinstance(origin, abc.Hashable) and origin in _PLAIN:
        return _PLAIN[origin]()
    return _class_form(origin, arguments) if isinstance(origin, type) else objects.Anything()


def _class_form(origin: type, arguments: tuple[Any, ...]) -> Form:
    if issubclass(origin, os.PathLike):
        return Location()
    if issubclass(origin, Op | Dataset):
        return objects.Nested("op" if issubclass(origin, Op) else "dataset")
    if origin in (dict, abc.Mapping):
        keys, values = arguments or (str, Any)
        return basic.DictOf(form_of(keys), form_of(values))
    if origin is tuple and arguments and arguments[-1] is not Ellipsis:
        return basic.Fixed([form_of(argument) for argument in arguments])
    if origin in (tuple, list, abc.Sequence, abc.Iterable, abc.Collection):
        each = form_of(arguments[0] if arguments else Any)
        return basic.ListOf(each, tuple if origin is tuple else list)
    return objects.Anything()


def _union(options: list[Form]) -> Form:
    options = [part for form in options for part in getattr(form, "forms", [form])]
    kinds = {type(form) for form in options}
    if Location in kinds or objects.Dtype in kinds:
        options = [form for form in options if type(form) is not basic.Text]
    if objects.Nested in kinds:  # An op may be named by a dotted path as it is.
        options = [form for form in options if type(form) is not objects.Function]
    options.sort(key=lambda form: isinstance(form, objects.Anything))
    return options[0] if len(options) == 1 else basic.AnyOf(options)
