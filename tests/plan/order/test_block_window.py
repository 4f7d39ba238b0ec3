import numpy as np
import pytest

from dataflow.plan.order.blocks import Blocks
from dataflow.plan.reader import Request
from dataflow.plan.source import SourceReader
from dataflow.plan.steps.shuffle import shuffle_reader

ROWS, MIB = 130_000, 1 << 20


class Stored(SourceReader):
    """ImageNet's layout: rows of 110 kB, in row groups of 100 unless told otherwise."""

    read = identity = None

    def __init__(self, labels, group=100):
        self.labels, self.counts = labels, np.full(ROWS // group, group)

    def __len__(self):
        return ROWS

    def blocks(self):
        return Blocks.of_source(self.counts, self.counts * 110_000)

    def stored_labels(self):
        return self.labels


def entropy(labels):
    counts = [np.unique(batch, return_counts=True)[1] for batch in labels.reshape(-1, 260)]
    return np.mean([-(n / 260 * np.log(n / 260)).sum() for n in counts])


@pytest.mark.parametrize(
    ("classes", "window", "ratio"), [(10, 64, 0.98), (100, 128, 0.92), (1000, 256, 0.92)]
)
def test_the_window_widens_until_sorted_classes_are_mixed(classes, window, ratio):
    labels, every = np.arange(ROWS) * classes // ROWS, np.arange(ROWS)
    reader = shuffle_reader(Stored(labels), 0)
    assert (reader.window, reader.warnings(1)) == (window * MIB, [])
    mixed = labels[reader.locate(Request(every, every, seed=3, epoch=1))]
    perfect = entropy(np.random.default_rng(0).permutation(labels))
    assert entropy(mixed) / perfect == pytest.approx(ratio, abs=0.01)


@pytest.mark.parametrize("labels", [None, np.random.default_rng(0).integers(0, 1000, ROWS)])
def test_other_data_keeps_the_smallest_window(labels):
    assert shuffle_reader(Stored(labels), 0).window == 64 * MIB


def test_what_no_window_mixes_is_warned_of_unless_the_user_chose_one():
    source = Stored(np.arange(ROWS) // 130, group=130)
    source.blocks = lambda: Blocks.of_source(source.counts, source.counts * 1_000_000)
    assert "stored sorted by label" in shuffle_reader(source, 0).warnings(1)[0]
    chosen = shuffle_reader(source, 0, window=MIB)
    assert chosen.window == MIB
    assert not any("sorted" in caution for caution in chosen.warnings(1))
