"""The errors and the warning that dataflow raises."""

from __future__ import annotations

import warnings
from typing import Any


class DataflowError(Exception):
    """The base class of dataflow's errors: what went wrong and, if known, how to fix it.

    Args:
        reason: What went wrong. It is also the attribute `reason`.
        remedy: How to fix it, as an instruction with no full stop, or None if no fix is known.
            It is also the attribute `remedy`.

    Attributes:
        argument: The name of the argument that failed a standard check, or else None.

    Example:
        >>> print(df.DataflowError("the folder is empty", "check the path"))
        the folder is empty
        To fix: check the path.
    """

    argument: str | None = None

    def __init__(self, reason: str, remedy: str | None = None) -> None:
        super().__init__(reason, remedy)
        self.reason = reason
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.reason}\nTo fix: {self.remedy}." if self.remedy else self.reason


class ArgumentError(DataflowError, ValueError):
    """An argument has a value that makes no sense."""


class ArgumentTypeError(DataflowError, TypeError):
    """An argument has the wrong type."""


class PlanError(DataflowError):
    """The pipeline cannot run: a wrong path, column, dtype or layout."""


class RowIndexError(PlanError, IndexError):
    """An index or a mask does not fit the dataset's length."""


class OpError(DataflowError):
    """An op cannot work on its input. Raise it from your own ops.

    The loader turns it into a `SampleError`, which adds the file and the name of the op.

    Args:
        reason: What is wrong with the input, with its size, dtype or value where that helps.
        remedy: How to fix it, as an instruction with no full stop, or None if no fix is known.

    Example:
        >>> def check_size(image):
        ...     raise ops.OpError("the image is too small", "resize it first")
        >>> try:
        ...     df.ImageFolder("images").map([ops.Decode(), check_size])[0]
        ... except df.SampleError as error:
        ...     print(error)
        /.../images/bird/0.jpg: check_size failed: the image is too small
        To fix: resize it first.
    """


class SampleError(DataflowError):
    """One sample could not be read or transformed.

    A loader raises it, or with `on_error="skip"` adds it to `loader.errors`.

    Attributes:
        reason: What went wrong.
        remedy: How to fix it, or None if no fix is known.
        path: The sample's file, or None if its source has no files or a whole batch failed.
        index: The sample's index in its source, or -1 if that is unknown.
        samples: 1, or the size of a batch that failed as a whole. `index` is then its first.
        op: The name of the op or step that failed, or "read" for the source.
        cause: The original exception, or None if it could not be brought from the worker.
        traceback: The original traceback, as text.

    Example:
        >>> try:
        ...     df.ImageFolder("images").map([ops.Decode(), ops.RandomCrop(1000)])[3]
        ... except df.SampleError as error:
        ...     print(error.index, error.path)
        3 /.../images/bird/...jpg
    """

    source = 0  # Tells apart samples of several sources that have one index and no path.
    samples = 1

    def __init__(
        self,
        reason: str,
        remedy: str | None = None,
        *,
        path: str | None = None,
        index: int = -1,
        op: str = "",
        cause: BaseException | None = None,
        traceback: str = "",
        samples: int = 1,
    ) -> None:
        super().__init__(reason, remedy)
        self.path = path
        self.index = index
        self.op = op
        self.cause = cause
        self.traceback = traceback
        self.samples = samples

    def __str__(self) -> str:
        if not self.op:  # torch's DataLoader rebuilds a worker's error from its text alone.
            return super().__str__()
        whole = f"a batch of {self.samples} samples"
        name = whole if self.samples > 1 else sample_name(self.path, self.index)
        return f"{name}: {self.op} failed: {super().__str__()}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason, self.remedy), self.__dict__


class DataflowWarning(UserWarning):
    """Something to know that does not stop the run, such as a skipped file or a slow path.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("error", df.DataflowWarning)  # Make each one an error.
    """


def warn(message: str, stacklevel: int = 2) -> None:
    """Give a `DataflowWarning`. `stacklevel` counts from the caller, as in `warnings.warn`."""
    warnings.warn(message, DataflowWarning, stacklevel=stacklevel + 1)


def printable(text: object) -> str:
    """Users' text with control characters and undecodable bytes spelled out as escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def sample_name(path: str | None, index: int) -> str:
    """What messages call a sample: its file, or else its index in the source."""
    return f"sample {index}" if path is None else printable(path)
