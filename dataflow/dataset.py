"""Dataset: the fluent way to build a tree, look into it and run it."""

from __future__ import annotations

import operator
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from textwrap import indent
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from dataflow import plan
from dataflow.core import checks
from dataflow.core.display import with_short_repr
from dataflow.core.rows import OnError
from dataflow.core.spec import RowSpec
from dataflow.errors import ArgumentTypeError
from dataflow.ops.base import OpLike
from dataflow.ops.function import as_op
from dataflow.plan.classes import labels_of
from dataflow.plan.explain import render
from dataflow.plan.node import Node, require_length, trunk
from dataflow.plan.order.block_order import LANES
from dataflow.plan.reader import Reader, Request
from dataflow.runtime.error_log import with_cause
from dataflow.runtime.options import ExecutorName, Options, default, takes_options

if TYPE_CHECKING:
    from PIL.Image import Image

    # Workers import this module with their source, and start sooner without the passes.
    from dataflow.runtime.loader import Loader
    from dataflow.runtime.prepare import Prepared


class Dataset:
    """An immutable pipeline. Each step returns a new one, and none of them reads a file."""

    def __init__(self, node: Node) -> None:
        if not isinstance(node, Node):
            raise ArgumentTypeError(f"Dataset takes a node of dataflow.plan, not {node!r}")
        self.node = node
        self._loader_defaults: Mapping[str, Any] = {}

    def map(
        self,
        ops: OpLike | Sequence[OpLike],
        columns: str | Sequence[str] | None = None,
        workers: int = 0,
    ) -> Dataset:
        """Run ops or functions on the image and every column with a role, or else on `columns`."""
        listed = ops if isinstance(ops, list | tuple) else [ops]
        if any(name in sys.modules for name in ("torchvision", "albumentations")):
            from dataflow.ops.foreign.translate import translate

            below = list(trunk(self.node))[::-1]
            earlier = [op for node in below if isinstance(node, plan.Map) for op in node.ops]
            listed = translate(listed, earlier, any(isinstance(n, plan.Batch) for n in below))
        names: Any = columns  # Map checks them.
        return self._then(plan.Map(self.node, tuple(map(as_op, listed)), names, workers=workers))

    def map_samples(self, fn: Callable[..., Mapping[str, Any]], workers: int = 0) -> Dataset:
        """Run a function that takes and returns a row's dict."""
        return self._then(plan.MapSamples(self.node, fn, workers=workers))

    def roles(self, columns: Mapping[str, str] | None = None, **more: str) -> Dataset:
        """Say what columns are, so that they move with the image: `roles(boxes="boxes:xywh")`.

        The roles are "image", "mask", "instances", "boxes", "keypoints", "size", "per_box" and
        "per_image". A colon adds a mask's fill, the format of boxes, or the pairs of keypoints.
        """
        if columns is None or isinstance(columns, Mapping):
            columns = {**(columns or {}), **more}
        return self._then(plan.Roles(self.node, columns))

    def rename(self, names: Mapping[str, str] | None = None, **more: str) -> Dataset:
        """Rename columns, old to new: `rename(image="pixel_values")`, or a dict."""
        if names is None or isinstance(names, Mapping):
            names = {**(names or {}), **more}
        return self._then(plan.Rename(self.node, names))

    def filter(self, fn: Callable[..., Any], columns: str | Sequence[str] | None = None) -> Dataset:
        """The rows for which `fn` is true. It gets the values of `columns`, or the row's dict."""
        names: Any = columns
        return self._then(plan.Filter(self.node, fn, names))

    def select(self, columns: str | Sequence[str], *more: str) -> Dataset:
        """Only these columns. The source reads no others, unless an earlier step needs them."""
        names = checks.names("select's columns", [columns, *more] if more else columns)
        return self._then(plan.Select(self.node, names))

    def take(self, n: int) -> Dataset:
        """The first `n` rows. After a shuffle they are others in each epoch; see `split`."""
        return self._then(plan.Take(self.node, n))

    def skip(self, n: int) -> Dataset:
        """The rows after the first `n`."""
        return self._then(plan.Skip(self.node, n))

    @overload
    def split(
        self, fractions: Sequence[float], seed: int = 0, stratify: str | None = None
    ) -> list[Dataset]: ...

    @overload
    def split(
        self, fractions: Mapping[str, float], seed: int = 0, stratify: str | None = None
    ) -> dict[str, Dataset]: ...

    def split(
        self,
        fractions: Sequence[float] | Mapping[str, float],
        seed: int = 0,
        stratify: str | None = None,
    ) -> list[Dataset] | dict[str, Dataset]:
        """Random parts that share no row and never change: a list, or a dict for named fractions.

        `stratify` names a column, each of whose values is divided in these fractions.
        """
        given: Any = fractions  # Split checks them.
        named = isinstance(fractions, Mapping)
        first = plan.Split(self.node, given, seed, stratify, next(iter(given), 0) if named else 0)
        parts: dict[Any, Dataset] = {p: self._then(replace(first, part=p)) for p in first.parts}
        return parts if named else list(parts.values())

    def sample(
        self,
        weights: str | Sequence[float] | np.ndarray[Any, Any] | None = None,
        balanced: bool | str = False,
        length: int | None = None,
    ) -> Dataset:
        """Rows drawn anew in each epoch, in random order: by a weight for each row or a column of
        them, or `balanced` so that each label is as frequent."""
        given: Any = weights  # Sample checks them.
        return self._then(plan.Sample(self.node, given, balanced, length))

    def repeat(self, count: int) -> Dataset:
        """All rows `count` times in one epoch. An earlier shuffle gives a new order each time."""
        return self._then(plan.Repeat(self.node, count))

    def concat(self, *others: Dataset) -> Dataset:
        """These rows, then those of other datasets. Their classes are merged by name."""
        return self._then(plan.Concat(self._and("concat", others)))

    def mix(
        self, *others: Dataset, weights: Sequence[float] | None = None, length: int | None = None
    ) -> Dataset:
        """Rows of this and other datasets in random order, each dataset with its share by weight.

        An epoch has `length` rows: by default, as many as the datasets together.
        """
        given: Any = weights  # Mix checks them.
        return self._then(plan.Mix(self._and("mix", others), given, length))

    def cache(
        self, path: str | os.PathLike[str] | None = None, max_bytes: int | None = None
    ) -> Dataset:
        """Compute each row once, and keep it in the host's shared memory or in the folder `path`.

        What does not fit in `max_bytes`, by default half of what is free, is computed each time.
        """
        return self._then(plan.Cache(self.node, path, max_bytes))

    def shuffle(self, lanes: int = LANES, window: int | None = None) -> Dataset:
        """A new order in every epoch. `lanes` and `window`, in bytes, concern stored blocks."""
        return self._then(plan.Shuffle(self.node, lanes, window))

    def repeat_samples(self, k: int, keep_length: bool = False) -> Dataset:
        """Each row `k` times running, each copy with its own draws. `keep_length` then ends the
        epoch at its former length, as repeated augmentation does."""
        return self._then(plan.RepeatSamples(self.node, k, keep_length))

    def batch(
        self,
        n: int,
        drop_last: bool = False,
        workers: int = 0,
        *,
        pad: float | Mapping[str, float] | None = None,
        lists: str | Sequence[str] | None = None,
        collate: Callable[..., Mapping[str, Any]] | None = None,
        group_by: Literal["aspect_ratio"] | Sequence[float] | None = None,
    ) -> Dataset:
        """Stack `n` samples. Text, bytes, boxes and the columns in `lists` become lists.

        `pad` fills images up to the batch's largest and adds `<column>_size`. `collate` makes the
        batch's dict from the list of rows instead. `group_by` puts similar aspect ratios together.
        """
        more: Any = pad, lists, collate, group_by  # Batch checks them.
        return self._then(plan.Batch(self.node, n, drop_last, *more, workers=workers))

    def zip(self, *others: Dataset, strict: bool = False) -> Dataset:
        """These rows beside those of other datasets."""
        return self._then(plan.Zip(nodes_of("zip", [self, *others]), strict))

    @takes_options
    def loader(
        self,
        seed: int = default(0),
        num_workers: int | Literal["auto"] = default("auto"),
        executor: ExecutorName = default("process"),
        optimize: bool = default(True),
        on_error: OnError = default("raise"),
        timeout: float | None = default(None),
        rank: int | None = default(None),
        world_size: int | None = default(None),
        max_errors: int | None = default(1000),
        seek_index: bool | int = default(True),
        cache_dir: str | os.PathLike[str] | None = default(None),
    ) -> Loader:
        """Make a loader, which streams this dataset's epochs from a pool of workers.

        The pipeline is checked and the files are listed here. Workers start at the first batch.
        An option that you leave out comes from the `loader` block of the dataset's YAML config,
        if it has one.

        Args:
            seed: Decides every order and every random draw, together with the epoch.
            num_workers: How many workers compute batches. "auto" follows the cores and the free
                memory, and 0 computes them in your own thread. The batches are the same.
            executor: What the workers are: "process", "thread" or "ray".
            optimize: Whether to run the passes that fuse ops. `explain()` lists their rewrites.
            on_error: What to do with a sample that fails: "raise" its error, "skip" it, or
                "replace" it with another sample.
            timeout: The most seconds that one op may spend on one sample. It needs a worker.
            rank: This process's number among `world_size`, from 0.
            world_size: How many processes share each epoch. Give `rank` too.
            max_errors: Stop once more samples than this were skipped or replaced. None sets no
                limit.
            seek_index: Whether to index JPEGs, so that later epochs decode less of each. A number
                is the index's budget in bytes.
            cache_dir: A folder in which the seek index is kept between runs.

        Example:
            >>> batches = df.ImageFolder("images").shuffle().map(ops.Resize((8, 8))).batch(32)
            >>> with batches.loader(seed=1, num_workers=0) as loader:
            ...     [len(batch["label"]) for batch in loader]
            [32, 16]
        """
        options = {name: value for name, value in locals().items() if name != "self"}
        from dataflow.runtime.loader import Loader

        return Loader(self.node, loader_options(self, **options))

    def explain(self, **options: Any) -> str:
        """The tree before and after the passes, each rewrite, the shapes and the workers."""
        return self._prepared(**options).explain()

    def to_yaml(self) -> str:
        """The config that `from_yaml` turns back into this dataset."""
        from dataflow.config.writing import to_yaml

        return to_yaml(self.node, self._loader_defaults)

    def preview(
        self, count: int = 16, tile: int = 192, per_row: int | None = None, **options: Any
    ) -> Image:
        """The first samples as one picture, which a notebook shows. `options` are the loader's."""
        from dataflow.preview import sheet, tiles

        return sheet.draw(tiles.first_samples(self, count, options), tile, per_row)

    @property
    def spec(self) -> RowSpec:
        """Each column's dtype, shape, layout and role."""
        return self.node.spec

    @property
    def classes(self) -> list[str] | None:
        """The name of each label, where a source has them."""
        labels = labels_of(self.node)
        return None if labels is None else labels.classes

    def __len__(self) -> int:
        require_length(self.node)
        return len(self._reader)

    def __bool__(self) -> bool:
        return not self.node.sized or len(self) > 0

    def __getitem__(self, position: int) -> dict[str, Any]:
        """The row at that position of epoch 0, computed here and now."""
        length, position = len(self), operator.index(position)
        if not -length <= position < length:
            raise IndexError(f"position {position} is outside a dataset of {length} rows")
        positions = np.array([position % length], np.int64)
        row = next(self._reader.read(Request(positions, positions, loader_options(self).seed)))
        if row.error is not None:
            raise with_cause(row.error)
        return with_short_repr(row.values)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._default_loader)

    def __repr__(self) -> str:
        return f"Dataset:\n{indent(render(self.node), '  ')}"

    def __getstate__(self) -> dict[str, Any]:
        return {"node": self.node, "_loader_defaults": self._loader_defaults}

    @cached_property
    def _reader(self) -> Reader:
        return self._prepared(num_workers=0, timeout=None).program.reader

    def _prepared(self, **options: Any) -> Prepared:
        from dataflow.runtime.prepare import prepare

        return prepare(self.node, loader_options(self, **options))

    @cached_property
    def _default_loader(self) -> Loader:
        return self.loader()

    def _and(self, what: str, others: Sequence[Any]) -> tuple[Node, ...]:
        listed = len(others) == 1 and isinstance(others[0], list | tuple)
        return nodes_of(what, [self, *(others[0] if listed else others)])

    def _then(self, node: Node) -> Dataset:
        dataset = Dataset(node)
        dataset._loader_defaults = self._loader_defaults
        return dataset


class Zip(Dataset):
    """Rows side by side, to the shortest; `strict` refuses unequal lengths."""

    def __init__(self, datasets: Sequence[Dataset], strict: bool = False) -> None:
        super().__init__(plan.Zip(nodes_of("Zip", datasets), strict))


def loader_options(dataset: Dataset, /, **options: Any) -> Options:
    """`loader`'s arguments over the dataset's defaults."""
    return Options.of(dataset._loader_defaults, options)


def with_loader_defaults(dataset: Dataset, options: Mapping[str, Any]) -> Dataset:
    """The same pipeline, whose loaders take these options unless they are given others."""
    result = Dataset(dataset.node)
    result._loader_defaults = {**dataset._loader_defaults, **options}
    return result


def nodes_of(what: str, datasets: Sequence[Dataset]) -> tuple[Node, ...]:
    if not isinstance(datasets, list | tuple) or not all(isinstance(d, Dataset) for d in datasets):
        raise ArgumentTypeError(f"{what} takes a list of datasets, not {datasets!r}")
    return tuple(dataset.node for dataset in datasets)
