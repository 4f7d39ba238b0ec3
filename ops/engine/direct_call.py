"""`op(image)`: runs an op on one image, outside any pipeline."""

from __future__ import annotations

import random
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from dataflow.core import checks
from dataflow.core.arrays import read_only
from dataflow.core.rng import DRAW_STREAM, derive
from dataflow.core.rows import Context, Row
from dataflow.core.spec import ENCODED_IMAGE, Spec
from dataflow.errors import DataflowError, OpError
from dataflow.ops.deferred import is_deferred

Bind = Callable[[Spec], Callable[[Row], None]]


class DirectCall:
    """Keeps an op bound to the type of its last image, since binding costs as much as a resize."""

    _last: tuple[object, Callable[[Row], None]] | None = None

    def run(self, name: str, bind: Bind, image: Any, seed: int | None) -> Any:
        key = random.getrandbits(64) if seed is None else checks.whole_number("seed", seed)
        given = read_only(image) if isinstance(image, np.ndarray) else image
        row = Row({"image": given}, derive(key, DRAW_STREAM), Context())
        row.run(name, self._bound(bind, image))
        if (error := row.error) is not None:
            if error.cause is not None and not isinstance(error.cause, DataflowError):
                raise error.cause
            raise OpError(f"{error.op}: {error.reason}", error.remedy) from None
        results = {name: _make_writable(value, given, image) for name, value in row.values.items()}
        return results if len(results) > 1 else next(iter(results.values()))

    def _bound(self, bind: Bind, image: Any) -> Callable[[Row], None]:
        is_array, is_file = isinstance(image, np.ndarray), isinstance(image, bytes)
        wanted = (bind, image.shape, image.dtype) if is_array else (bind, is_file)
        last = self._last  # Read once, since another thread may replace it.
        if last is None or last[0] != wanted:
            if is_array:
                spec = Spec.array(image.dtype, image.shape, role="image")
            else:
                spec = ENCODED_IMAGE if is_file else Spec(role="image")
            last = self._last = wanted, bind(spec)
        return last[1]


def _make_writable(result: Any, given: Any, image: Any) -> Any:
    """`result`, as writable as `image`, of which the op was `given` a read-only view."""
    if result is given:
        return image
    if isinstance(result, np.ndarray) and not result.flags.writeable:
        if is_deferred(image):  # Its other views share this memory.
            return result.copy()
        source = image if isinstance(image, np.ndarray) else None
        if source is None or source.flags.writeable or not np.may_share_memory(result, source):
            with suppress(ValueError):
                result.flags.writeable = True
    return result
