"""The ops for the steps of timm's `create_transform`."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

from dataflow import ops
from dataflow.errors import ArgumentError
from dataflow.ops import arguments
from dataflow.ops.base import Op
from dataflow.ops.color.policy_steps import TIMM_STEPS
from dataflow.ops.foreign.libraries import sizing, timm_ops
from dataflow.ops.foreign.recognition import known_class

MODULE = "timm.data."
_VERSIONS = ("1.0.",)
_CLASSES = {
    "MaybeToTensor": "",
    "MaybePILToTensor": "",
    "RandomResizedCropAndInterpolation": "size interpolation scale ratio",
    "ResizeKeepRatio": "size interpolation longest random_scale_prob random_scale_range "
    "random_scale_area random_aspect_prob random_aspect_range",
    "CenterCropOrPad": "size fill padding_mode",
    "RandomCropOrPad": "size fill padding_mode",
    "TrimBorder": "border_size",
    "RandAugment": "ops num_layers choice_weights",
    "AutoAugment": "policy",
    "AugMixAugment": "ops alpha width depth blended",
    "AugmentOp": "name aug_fn level_fn prob magnitude hparams kwargs magnitude_std magnitude_max",
    "RandomErasing": "probability min_area max_area log_aspect_ratio min_count max_count "
    "num_splits mode rand_color per_pixel device",
}


def name_of(transform: object) -> str | None:
    return known_class(transform, MODULE, _VERSIONS, _CLASSES)


def op_for(transform: Any, on_tensor: bool, translate: Callable[[Any], Op | None]) -> Op | None:
    """May raise `ArgumentError`, for an argument that our ops do not have."""
    name = name_of(transform)
    if name == "RandomErasing":
        return _erasing(transform) if on_tensor else None
    if on_tensor:
        return None
    if name == "RandomResizedCropAndInterpolation":
        given = transform.size, transform.scale, transform.ratio
        return _any_filter(transform, lambda filter: ops.RandomResizedCrop(*given, filter))
    if name == "ResizeKeepRatio":
        return _any_filter(transform, lambda filter: _resize(transform, filter))
    if name in ("CenterCropOrPad", "RandomCropOrPad"):
        window: Op = getattr(sizing, name)(transform.size, transform.fill, transform.padding_mode)
        return window
    if name == "TrimBorder":
        return sizing.TrimBorder(transform.border_size)
    return _policy(transform, name)


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _any_filter(transform: Any, build: Callable[[Any], Op]) -> Op:
    choices = [sizing.as_in_pillow(build(filter)) for filter in _listed(transform.interpolation)]
    return ops.RandomChoice(choices) if choices[1:] else choices[0]


def _resize(resize: Any, filter: Any) -> Op:
    if resize.random_scale_prob <= 0 and resize.random_aspect_prob <= 0:
        return sizing.ResizeKeepRatio(resize.size, filter, resize.longest)
    scale = resize.random_scale_prob, tuple(resize.random_scale_range), resize.random_scale_area
    aspect = resize.random_aspect_prob, tuple(resize.random_aspect_range)
    return sizing.RandomResizeKeepRatio(resize.size, filter, resize.longest, *scale, *aspect)


def _erasing(erasing: Any) -> Op | None:
    counts = erasing.min_count, erasing.max_count
    if str(erasing.device) != "cpu" or not 0 < counts[0] <= counts[1]:
        return None
    low, high = map(math.exp, erasing.log_aspect_ratio)
    one = ops.RandomErasing(erasing.probability, (erasing.min_area, erasing.max_area), (low, high))
    mode: Any = "pixel" if erasing.per_pixel else "rand" if erasing.rand_color else "const"
    return timm_ops.TimmErasing(one.p, one.scale, one.ratio, counts, mode)


def _policy(policy: Any, name: str | None) -> Op | None:
    if name == "RandAugment":
        weights = (
            None if policy.choice_weights is None else tuple(map(float, policy.choice_weights))
        )
        if weights is not None and sum(weight > 0 for weight in weights) < policy.num_layers:
            return None
        return timm_ops.TimmRandomSteps(*_steps(policy.ops), policy.num_layers, weights)
    if name == "AugMixAugment":
        given = policy.alpha, policy.width, policy.depth, policy.blended
        return timm_ops.TimmAugMix(*_steps(policy.ops), *given)
    if name in ("AutoAugment", "AugmentOp"):
        groups = policy.policy if name == "AutoAugment" else [[policy]]
        steps = [step for group in groups for step in group]
        numbers = tuple(tuple(map(steps.index, group)) for group in groups)
        return timm_ops.TimmAutoAugment(*_steps(steps), numbers)
    return None


def _steps(steps: Sequence[Any]) -> tuple[tuple[tuple[Any, ...], ...], tuple[str, ...], Any]:
    """Each step's numbers, and the filters and the fill that they all share."""
    if not len(steps) or not all(_is_plain(s) and s.kwargs == steps[0].kwargs for s in steps):
        raise ArgumentError("it has steps of its own")
    shared = steps[0].kwargs
    filters = (arguments.warp_filter("resample", one) for one in _listed(shared["resample"]))
    return tuple(map(_numbers, steps)), tuple(filters), shared["fillcolor"]


def _is_plain(step: Any) -> bool:
    if name_of(step) != "AugmentOp" or step.name not in TIMM_STEPS:
        return False
    module = sys.modules[type(step).__module__]
    functions = module.NAME_TO_OP[step.name], module.LEVEL_TO_ARG[step.name]
    # People also change timm's tables. A partial of a copied step is another object.
    homes = {getattr(f, "func", f).__module__ for f in functions if f is not None}
    same = repr((step.aug_fn, step.level_fn)) == repr(functions)
    return same and homes == {module.__name__} and step.kwargs.keys() == {"fillcolor", "resample"}


def _numbers(step: Any) -> tuple[Any, ...]:
    in_pixels = step.name in ("TranslateX", "TranslateY")
    reach = (
        step.hparams["translate_const"] if in_pixels else step.hparams.get("translate_pct", 0.45)
    )
    return step.name, step.prob, step.magnitude, step.magnitude_std, step.magnitude_max or 10, reach
