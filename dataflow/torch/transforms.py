"""`transform` and `target_transform`, which libraries such as timm set on a dataset."""

from __future__ import annotations

from typing import Any

from dataflow.dataset import Dataset
from dataflow.errors import warn
from dataflow.plan.node import Node


class Transformable:
    """Both are kept among the object's attributes, and so are pickled with those."""

    _item_methods: tuple[str, ...]  # A subclass that overrides one applies its transforms itself.

    @property
    def transform(self) -> Any:
        """What is mapped over each sample's image after the pipeline's own steps, or None.

        Setting it replaces the last one that was set. A plain function gets a Pillow image.
        """
        return vars(self).get("transform")

    @transform.setter
    def transform(self, transform: Any) -> None:
        self._set("transform", transform)

    @property
    def target_transform(self) -> Any:
        """A function that is mapped over each sample's `label`, or None."""
        return vars(self).get("target_transform")

    @target_transform.setter
    def target_transform(self, transform: Any) -> None:
        self._set("target_transform", transform)

    def _reopen(self) -> None:
        """Run the constructor again. If that fails, nothing has changed."""
        raise NotImplementedError

    def _set(self, name: str, transform: Any) -> None:
        before = dict(vars(self))
        vars(self)[name] = transform
        if "_arguments" in before and self._applies_transforms():
            try:
                self._reopen()
            except BaseException:
                vars(self).clear()
                vars(self).update(before)
                raise

    def _applies_transforms(self) -> bool:
        methods = (getattr(type(self), name) for name in self._item_methods)
        return all(method.__module__.startswith("dataflow.") for method in methods)

    def _transformed(self, dataset: Dataset) -> Dataset:
        if self.transform is self.target_transform is None or not self._applies_transforms():
            return dataset
        transform = self.transform
        if transform is not None and _is_finished(dataset.node):
            transform = None
            warn(
                "The transform that was set is not applied, since the pipeline has already made "
                "floats or (C, H, W) arrays of its images. Leave its own ops out, or add the "
                "transform to them with .map.",
                stacklevel=7,
            )
        return Dataset(_mapped(dataset.node, transform, self.target_transform))


def _is_finished(node: Node) -> bool:
    """Whether the samples' images are ready for a model."""
    if node.spec.batched:
        return any(map(_is_finished, node.children))
    spec = node.spec.with_image()
    images = [spec[name].leaf for name in spec.named("image")]
    return any(i.layout == "CHW" or (i.dtype is not None and i.dtype.kind == "f") for i in images)


def _mapped(node: Node, transform: Any, target_transform: Any) -> Node:
    """The tree with both mapped over its samples, before any `batch`."""
    from dataflow.ops.foreign.translate import given_pillow

    if node.spec.batched:
        children = (_mapped(child, transform, target_transform) for child in node.children)
        return node.with_children(tuple(children))
    samples = Dataset(node)
    if transform is not None:
        samples = samples.map(given_pillow(transform))
    if target_transform is not None:
        samples = samples.map(target_transform, columns="label")
    return samples.node
