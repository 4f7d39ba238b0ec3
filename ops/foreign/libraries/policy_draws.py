"""The steps that torchvision's and timm's policies would take, drawn with their very numbers."""

from __future__ import annotations

import copy
import random
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dataflow.core.geometry import Size
from dataflow.ops.color.policies import TORCHVISION_STEPS, USUAL_LIMITS, WIDE_LIMITS, linspace
from dataflow.ops.color.policy_steps import RECOLORINGS, Action, learned_pairs
from dataflow.ops.foreign.equivalents import is_v2, step_name

_WITHOUT_MAGNITUDE = ("Identity", "AutoContrast", "Equalize", "Invert")
_WITHOUT_SIGN = (*_WITHOUT_MAGNITUDE, "Posterize", "Solarize")


def draw_of(policy: Any, op: Any) -> Callable[[Size], Any] | None:
    """What gives the `params` of `op`, the policy's equivalent. None for any other transform."""
    name = step_name(policy)
    if name in ("RandAugment", "TrivialAugmentWide"):
        return partial(_random_steps, op, is_v2(policy))
    if name == "AutoAugment":
        return partial(_learned_pair, op, is_v2(policy))
    if name == "timm.AugMixAugment":
        return partial(_mixed_chains, op, _noting_all(policy.ops, op.filters))
    if name not in ("timm.AugmentOp", "timm.RandAugment", "timm.AutoAugment"):
        return None
    twin = _noting(policy, op.filters) if name == "timm.AugmentOp" else copy.copy(policy)
    if name == "timm.RandAugment":
        twin.ops = _noting_all(policy.ops, op.filters)
    elif name == "timm.AutoAugment":
        twin.policy = [_noting_all(group, op.filters) for group in policy.policy]
    return lambda size: twin(_Notes(size))


def _index(count: int) -> int:
    return int(sys.modules["torch"].randint(count, ()))


def _chance() -> Any:
    return sys.modules["torch"].rand(())


def _random_steps(op: Any, v2: bool, size: Size) -> list[Action]:
    wide, bins, actions = op.name == "TrivialAugmentWide", op.num_magnitude_bins, []
    for _ in range(1 if wide else op.num_ops):
        name = TORCHVISION_STEPS[_index(len(TORCHVISION_STEPS))]
        level = 0 if name in _WITHOUT_MAGNITUDE else _index(bins) if wide else op.magnitude
        negated = name not in _WITHOUT_SIGN and (_chance() <= 0.5 if v2 else _index(2))
        limits = WIDE_LIMITS if wide else USUAL_LIMITS
        actions.append(_action(limits, v2, name, level, bins, negated, size))
    return actions


def _learned_pair(op: Any, v2: bool, size: Size) -> list[Action]:
    pairs, actions = learned_pairs(op.policy), []
    rules = pairs[_index(len(pairs))]
    if not v2:  # It draws for both steps before it looks at either.
        chances, signs = sys.modules["torch"].rand(2), sys.modules["torch"].randint(2, (2,))
    for number, (name, p, level) in enumerate(rules):
        if (_chance() if v2 else chances[number]) <= p:
            negated = name not in _WITHOUT_SIGN and (_chance() <= 0.5 if v2 else not signs[number])
            actions.append(_action(USUAL_LIMITS, v2, name, level, 10, negated, size))
    return actions


def _action(
    limits: Any, v2: bool, name: str, level: int, bins: int, negated: Any, size: Size
) -> Action:
    if name == "Solarize" and not v2:  # v2 scales to 255 later, which can round past a level.
        return Action(name, linspace(255, 0, bins, level))
    action: Action = limits.action(name, level, bins, -1 if negated else 1, size)
    return action


class _Notes(list[Action]):
    """What timm's code passes from step to step in place of an image."""

    def __init__(self, size: Size) -> None:
        self.size = size


def _noting(step: Any, filters: tuple[str, ...]) -> Any:
    """A twin of an `AugmentOp`, which draws as that does and only notes what it would do."""
    twin = copy.copy(step)
    twin.aug_fn = partial(_note, step.name, filters)
    return twin


def _noting_all(steps: Any, filters: tuple[str, ...]) -> Any:
    return np.array([_noting(step, filters) for step in steps], object)


def _note(
    step: str, filters: tuple[str, ...], notes: _Notes, amount: float = 0, **options: Any
) -> _Notes:
    name = step.removesuffix("Increasing").removesuffix("Original").removesuffix("Rel")
    if name == "Desaturate":
        name, amount = "Color", min(1, max(0, 1 - amount))
    elif name.startswith("GaussianBlur"):
        name, amount = "Blur", random.uniform(0.1, 2 * amount) if "Rand" in name else amount
    elif name == "Posterize":
        amount = min(8, max(0, amount))
    elif name.startswith("Translate"):  # timm moves the window, and an action moves the image.
        amount *= -notes.size[name == "TranslateX"] if step.endswith("Rel") else -1
    chooses = name not in RECOLORINGS and isinstance(options["resample"], list | tuple)
    notes.append(Action(name, amount, random.choice(filters) if chooses else filters[0]))
    return notes


def _mixed_chains(op: Any, steps: Any, size: Size) -> Any:
    weights = np.float32(np.random.dirichlet([op.alpha] * op.width))
    share = np.float32(np.random.beta(op.alpha, op.alpha))
    chains = [_Notes(size) for _ in range(op.width)]
    for chain in chains:
        for step in np.random.choice(steps, op.depth if op.depth > 0 else np.random.randint(1, 4)):
            step(chain)
    return chains, weights, share
