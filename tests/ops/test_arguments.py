from dataclasses import dataclass

import pytest

import dataflow as df
from dataflow import ops


def test_a_subclass_with_another_default_keeps_the_checks():
    @dataclass(frozen=True)
    class SmallCrop(ops.RandomCrop):
        size: int = 8

    assert SmallCrop().size == (8, 8)
    with pytest.raises(df.DataflowError, match="SmallCrop's size must be at least 1") as caught:
        SmallCrop(0)
    assert caught.value.argument == "size"
