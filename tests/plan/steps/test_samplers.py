"""batch(sampler=) and batch(per_class=)."""

import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils import data

import dataflow as df
from dataflow.torch import Loader
from tests.support.pipelines import EXECUTORS, epochs, executor_id, flat, xs

ROWS = df.FromArrays(x=np.arange(10))
LISTS = [[3, 1], [4], [1, 5, 9], [2, 6], [0]]


def shuffling(generator=None):
    return data.BatchSampler(data.RandomSampler(range(10), generator=generator), 2, False)


@pytest.mark.parametrize("options", EXECUTORS, ids=executor_id)
def test_the_batches_are_the_samplers(options):
    batches = ROWS.batch(sampler=LISTS).map(lambda x: x, "x")
    assert xs(epochs(batches, 2, **options)) == LISTS * 2
    assert len(batches) == 5 and batches[-3]["x"].tolist() == LISTS[2]


def test_ranks_get_whole_batches_and_padding_is_marked():
    with pytest.warns(df.DataflowWarning, match="padded"):
        ranks = [
            epochs(ROWS.batch(sampler=LISTS), num_workers=0, rank=r, world_size=2) for r in (0, 1)
        ]
    assert xs(ranks[0]) == LISTS[::2] and xs(ranks[1][:2]) == LISTS[1::2]
    assert [batch["_valid"].all() for batch in ranks[1]] == [True, True, False]
    dropped = ROWS.batch(sampler=LISTS, drop_last=True).loader(num_workers=0, rank=0, world_size=2)
    assert len(dropped) == 2 and xs(dropped) == LISTS[:4:2]


def test_ranks_agree_on_a_sampler_that_uses_torchs_generator_and_leave_that_alone():
    shares = []
    for rank in range(5):
        before = torch.manual_seed(rank).get_state()
        shares.append(
            flat(epochs(ROWS.batch(sampler=shuffling()), 2, num_workers=0, rank=rank, world_size=5))
        )
        assert torch.equal(torch.get_rng_state(), before)
    first, second = np.hsplit(np.array(shares), 2)
    assert sorted(first.ravel()) == sorted(second.ravel()) == list(range(10))
    assert first.tolist() != second.tolist()


def test_it_is_asked_once_when_each_epoch_begins():
    class Growing:
        extra, asked = 0, 0

        def set_epoch(self, epoch):
            self.epoch = epoch

        def __iter__(self):
            self.asked += 1
            return iter([[self.epoch]] * (1 + self.epoch) + [[9]] * self.extra)

    with ROWS.batch(sampler=(sampler := Growing())).loader(
        num_workers=1, executor="thread"
    ) as loader:
        assert xs(loader) == [[0]]
        sampler.extra = 1
        assert xs(loader) == [[1], [1], [9]] and sampler.asked == 2
        sampler.extra = 0
        loader.set_epoch(1)
        assert xs(loader) == [[1], [1]]


def test_a_state_resumes_only_where_the_sampler_repeats_itself():
    def state_and_rest(sampler):
        loader = Loader(ROWS.batch(sampler=sampler), num_workers=0)
        list(loader)
        loop = iter(loader)
        next(loop)
        return loader.state_dict(), xs(loop)

    state, rest = state_and_rest(shuffling())
    resumed = ROWS.batch(sampler=shuffling()).loader(num_workers=0)
    resumed.load_state_dict(state)
    assert xs(resumed) == rest

    state, rest = state_and_rest(shuffling(torch.Generator().manual_seed(1)))
    resumed = ROWS.batch(sampler=shuffling(torch.Generator().manual_seed(1))).loader(num_workers=0)
    with pytest.raises(df.DataflowError, match="other batches for epoch 1"):
        resumed.load_state_dict(state)
    with pytest.raises(df.DataflowError, match="another dataset"):
        ROWS.batch(2).loader(num_workers=0).load_state_dict(state)


class Endless:
    def __iter__(self):
        return itertools.repeat(np.zeros(10_000, int))


@pytest.mark.parametrize(
    "build, words",
    [
        (lambda: ROWS.batch(sampler=[[0, 10]]), "index 10, but there are 10 rows"),
        (lambda: ROWS.batch(sampler=range(3)), "BatchSampler"),
        (lambda: ROWS.batch(sampler=[[0], []]), "batch 1"),
        (lambda: ROWS.batch(sampler=iter(LISTS)), "in each epoch"),
        (lambda: ROWS.batch(sampler=Endless()), "endless"),
        (lambda: ROWS.batch(2, sampler=LISTS), "leave n out"),
        (lambda: ROWS.batch(sampler=LISTS).take(1), "can follow"),
        (lambda: ROWS.filter(bool).batch(sampler=LISTS), "know their number"),
        (lambda: ROWS.batch(4, per_class=3), "must divide"),
        (lambda: ROWS.batch(4, per_class=2), "no column 'label'"),
        (lambda: df.FromArrays(label=np.zeros(9, int)).batch(4, per_class=2), "2 different labels"),
    ],
)
def test_mistakes_are_named(build, words):
    with pytest.raises(df.DataflowError, match=words):
        epochs(build(), num_workers=0)


def test_a_sampler_that_shards_or_indexes_shuffled_rows_draws_a_warning():
    sharded = data.BatchSampler(data.DistributedSampler(range(10), 2, 0), 2, False)
    with pytest.warns(df.DataflowWarning, match="one rank's share"):
        ROWS.batch(sampler=sharded).loader(num_workers=0, rank=0, world_size=2)
    with pytest.warns(df.DataflowWarning, match="after the shuffle"):
        ROWS.shuffle().batch(sampler=LISTS).loader(num_workers=0)


@pytest.mark.filterwarnings("ignore::dataflow.DataflowWarning")
@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(st.integers(1, 15), min_size=3, max_size=9), st.integers(1, 3), st.integers(1, 4))
def test_per_class_gives_k_rows_of_each_label_and_repeats_only_small_labels(counts, labels, k):
    label = np.repeat(np.arange(len(counts)), counts)
    rows = df.FromArrays(x=np.arange(len(label)), label=label).shuffle()
    batches = epochs(rows.batch(labels * k, per_class=k), num_workers=0)
    assert all(list(Counter(batch["label"]).values()) == [k] * labels for batch in batches)
    assert all(times == 1 or counts[label[x]] < k for x, times in Counter(flat(batches)).items())
    # As many as a greedy choice of the fullest labels makes, which is the most there can be.
    sets, most = sorted(max(1, count // k) for count in counts), 0
    while sets[-labels]:
        sets, most = sorted(sets[:-labels] + [n - 1 for n in sets[-labels:]]), most + 1
    assert len(batches) == most


def test_per_class_pairs_other_labels_in_each_epoch_and_deals_whole_batches():
    rows = df.FromArrays(x=np.arange(48), label=np.arange(48) % 6).batch(4, per_class=2)
    batches = epochs(rows, 20, num_workers=0)
    assert len({frozenset(batch["label"]) for batch in batches}) == 15
    assert sorted(flat(batches[:12])) == list(range(48))
    assert xs(epochs(rows, num_workers=0, rank=1, world_size=3)) == xs(batches[1:12:3])


def test_a_state_at_an_epochs_end_needs_the_samplers_own_generator_restored():
    def batches(generator):
        return ROWS.batch(sampler=shuffling(generator))

    loader = Loader(
        batches(generator := torch.Generator().manual_seed(1)), None, "cpu", num_workers=0
    )
    list(loader)
    state, saved = loader.state_dict(), generator.get_state()
    resumed = batches(generator := torch.Generator().manual_seed(1)).loader(num_workers=0)
    with pytest.raises(df.DataflowError, match="other batches for epoch 1"):
        resumed.load_state_dict(state)
    generator.set_state(saved)
    resumed.load_state_dict(state)
    assert xs(resumed) == xs(loader)


def test_looking_at_batches_leaves_the_sampler_as_it_was(folder):
    generator = torch.Generator().manual_seed(1)
    before = generator.get_state()
    batches = df.ImageFolder(folder).batch(sampler=shuffling(generator))
    first = batches[0]["label"].tolist()
    batches.preview(2)
    batches.loader(num_workers=0).state_dict()
    assert torch.equal(generator.get_state(), before)
    assert next(iter(batches.loader(num_workers=0)))["label"].tolist() == first


def test_an_array_of_batches_goes_through_yaml(tmp_path):
    (tmp_path / "a.yaml").write_text(ROWS.batch(sampler=np.array([[3, 1], [0, 2]])).to_yaml())
    assert xs(epochs(df.from_yaml(tmp_path / "a.yaml"), num_workers=0)) == [[3, 1], [0, 2]]


@pytest.mark.filterwarnings("ignore::dataflow.DataflowWarning")
def test_a_replacement_keeps_the_labels_of_a_batch():
    rows = df.FromArrays(x=np.arange(24), label=np.arange(24) % 6)
    batches = rows.map(lambda x: x + 0 // (int(x) % 5), "x").batch(4, per_class=2)
    for batch in epochs(batches, 3, num_workers=0, on_error="replace"):
        assert np.unique(batch["label"], return_counts=True)[1].tolist() == [2, 2]
