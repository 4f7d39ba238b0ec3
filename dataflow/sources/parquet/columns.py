"""What each column of a Parquet file becomes, and its cells as Python values."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dataflow.core.spec import RowSpec, Spec, no_such_column
from dataflow.errors import OpError, PlanError

_IMAGE_NAMES = ("image", "img", "jpg", "jpeg", "png", "webp", "image_bytes")
_LABEL_NAMES = ("label", "labels", "cls", "class", "target")
# Where Arrow's names differ. Its own `to_pandas_dtype` needs pandas in some releases.
_NUMPY_NAMES = {"halffloat": "float16", "float": "float32", "double": "float64"}


@dataclass(frozen=True)
class Table:
    """The columns of a set of files."""

    row: RowSpec
    classes: list[str] | None
    label: str | None  # The column of labels.


def describe(
    schemas: Sequence[tuple[str, Any]],
    partitions: Mapping[str, list[Any]],
    columns: tuple[str, ...] | None,
    image: str | None,
    masks: tuple[str, ...],
) -> Table:
    """`schemas` has each file's name and Arrow schema. The other arguments are `Parquet`'s."""
    first_file, first = schemas[0]
    features = _features(first)
    present = [name for name in first.names if not name.startswith("__index_level_")]
    present += [name for name in partitions if name not in present]
    for name in (*(columns or ()), *([image] if image else []), *masks):
        if name not in (present if name in (columns or ()) else columns or present):
            reason, remedy = no_such_column(name, present if name not in present else columns or ())
            raise PlanError(f"{first_file}: {reason}", remedy)
    specs = {}
    for name in columns or present:
        if name in first.names:
            specs[name] = _common_spec(name, schemas)
        else:
            is_text = any(type(value) is str for value in partitions[name])
            specs[name] = Spec(kind="text") if is_text else Spec.array("i8")
    labelled = {name: names for name in specs if (names := _class_names(features.get(name)))}
    for name, spec in specs.items():
        is_label = name in labelled or name == "label"
        if is_label and spec.dtype is not None and spec.dtype.kind in "iu":
            specs[name] = replace(spec, dtype=np.dtype(np.int64))
    image = image or _main_image({n: spec for n, spec in specs.items() if n not in masks})
    for name, role in [*([(image, "image")] if image else []), *((mask, "mask") for mask in masks)]:
        if specs[name].kind not in ("encoded", "bytes"):
            raise PlanError(
                f"{first_file}: the column {name!r} holds {specs[name]}, not image files",
                "name a binary column, or a Hugging Face image column",
            )
        specs[name] = Spec(kind="encoded", role=role)
    label = "label" if "label" in labelled else next(iter(labelled), None)
    for file, schema in schemas[1:] if label else ():
        if class_names(schema, label or "") not in (None, labelled[label or ""]):
            raise PlanError(
                f"{file} has other classes for {label!r} than {first_file}",
                "read files of one dataset together",
            )
    label = label or next((name for name in _LABEL_NAMES if name in specs), None)
    if label is not None and specs[label].kind in ("encoded", "bytes"):
        label = None  # Segmentation datasets give their masks such names.
    return Table(RowSpec(specs), labelled.get(label or ""), label)


def _common_spec(name: str, schemas: Sequence[tuple[str, Any]]) -> Spec:
    """The spec of a column that fits it in every file."""
    import pyarrow as pa

    found: tuple[str, Spec] | None = None
    for file, schema in schemas:
        if (count := schema.names.count(name)) != 1:
            raise PlanError(
                f"{file} has {'several columns' if count else 'no column'} {name!r}",
                "list the columns that every file has once, as columns=[...]",
            )
        if pa.types.is_null(kind := schema.field(name).type):
            continue  # What pandas writes where a file's cells are all empty.
        spec = _spec(kind)
        if found is not None and spec != found[1]:
            if None in (spec.dtype, found[1].dtype) or spec.shape != found[1].shape:
                raise PlanError(
                    f"the column {name!r} is {found[1]} in {found[0]}, but {spec} in {file}",
                    "leave it out with columns=[...], or write the files with one schema",
                )
            spec = replace(spec, dtype=np.result_type(spec.dtype, found[1].dtype))
        found = file, spec
    return Spec(kind="object") if found is None else found[1]


def _spec(kind: Any) -> Spec:
    from pyarrow import types

    if types.is_dictionary(kind):
        return _spec(kind.value_type)
    if types.is_struct(kind) and {field.name for field in kind} == {"bytes", "path"}:
        return Spec(kind="encoded")
    if "binary" in str(kind).partition("[")[0].partition("<")[0]:
        return Spec(kind="bytes")
    if str(kind) in ("string", "large_string", "string_view"):
        return Spec(kind="text")
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return Spec.array(np.dtype(_NUMPY_NAMES.get(str(kind), str(kind))))
    if types.is_fixed_size_list(kind) and (item := _spec(kind.value_type)).kind == "array":
        return Spec.array(item.dtype, (kind.list_size, *(item.shape or ())))
    return Spec(kind="object")


def _main_image(specs: Mapping[str, Spec]) -> str | None:
    """The column with an image's name, or else the first of images, or else the only binary one."""
    encoded = [name for name, spec in specs.items() if spec.kind == "encoded"]
    binary = [name for name, spec in specs.items() if spec.kind == "bytes"]
    named = [n for known in _IMAGE_NAMES for n in encoded + binary if n.lower() == known]
    return next(iter(named + encoded + binary * (len(binary) == 1)), None)


def _features(schema: Any) -> dict[str, Any]:
    """The column descriptions that Hugging Face adds to a schema, if any."""
    try:
        return dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    except (TypeError, KeyError, ValueError, RecursionError):
        return {}


def class_names(schema: Any, column: str) -> list[str] | None:
    """The names of a column that Hugging Face describes as a `ClassLabel`, or a list of those."""
    return _class_names(_features(schema).get(column))


def _class_names(feature: Any) -> list[str] | None:
    while isinstance(feature, dict):
        if feature.get("_type") == "ClassLabel" and isinstance(feature.get("names"), list):
            return [str(name) for name in feature["names"]] or None
        feature = feature.get("feature")  # A list of labels.
    return None


def cells(column: Any, spec: Spec) -> Sequence[Any]:
    """A column's cells as Python values. An image that is stored only as a path is that path."""
    import pyarrow as pa

    if spec.kind not in ("encoded", "bytes"):
        return column.to_pylist()  # type: ignore[no-any-return]
    if not pa.types.is_struct(column.type):
        return list(_binary(column))
    parts = dict(zip((field.name for field in column.type), column.flatten(), strict=True))
    pairs = zip(_binary(parts["bytes"]), parts["path"].to_pylist(), strict=True)
    return [path if data is None else data for data, path in pairs]


def _binary(column: Any) -> Iterator[memoryview | bytes | None]:
    """The cells as views of Arrow's buffer where possible, which saves copying each image."""
    width = {"binary": np.int32, "large_binary": np.int64}.get(str(column.type))
    if width is None or column.null_count:
        yield from column.to_pylist()
        return
    _, offsets, data = column.buffers()
    ends = np.frombuffer(offsets, width, column.offset + len(column) + 1)[column.offset :]
    view = memoryview(data or b"").cast("B")
    yield from (view[start:stop] for start, stop in itertools.pairwise(ends.tolist()))


def number(name: str, cell: Any, spec: Spec) -> Any:
    """A cell of an array column. An empty one is NaN where the dtype has that."""
    assert spec.dtype is not None
    if cell is None and spec.dtype.kind != "f":
        raise empty_cell(name)
    if not spec.shape:
        return spec.dtype.type(np.nan if cell is None else cell)
    if cell is None:
        return np.full(spec.fixed_shape or (), np.nan, spec.dtype)
    return np.array(cell, spec.dtype)


def empty_cell(name: str) -> OpError:
    return OpError(
        f"the column {name!r} is empty",
        "leave the column out with columns=[...], or pass on_error='skip' to the loader",
    )
