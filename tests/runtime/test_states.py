"""A state is refused, or delivers exactly the rest of its epoch."""

import itertools
import json

import numpy as np
import pytest

import dataflow as df
from dataflow import ops
from tests.support.pipelines import assert_same, epochs, flat, xs
from tests.support.stored import write_parquet

IMAGES = np.random.default_rng(0).integers(0, 256, (30, 4, 4, 3), np.uint8)
A, B = (df.FromArrays(image=IMAGES, x=np.arange(30) + first) for first in (0, 30))


def stop_after(loader, count):
    batches = list(itertools.islice(loader, count))
    return batches, json.loads(json.dumps(loader.state_dict()))


def resume(dataset, state, **options):
    loader = dataset.loader(num_workers=0, **options)
    loader.load_state_dict(state)
    return loader


@pytest.mark.parametrize(
    "join",
    [lambda a, b: a.mix(b), lambda a, b: b.concat(a.shuffle()), lambda a, b: a.shuffle().repeat(2)],
)
def test_no_row_wise_step_or_pass_changes_an_order_or_a_draw(join):
    def build(rows):
        return join(rows.map(ops.RandomCrop(4, 1)), B).batch(7)

    expected = epochs(build(A), num_workers=0)
    for longer in A.cache(), A.map(ops.NoOp()).map(ops.NoOp()), A.select("image", "x"):
        for optimize in True, False:
            assert_same(epochs(build(longer), num_workers=0, optimize=optimize), expected)


def test_chained_zips_are_one_zip():
    a, b, c = (df.FromArrays(**{name: np.arange(50)}).shuffle() for name in "abc")
    (chained,) = epochs(a.zip(b).zip(c).batch(50), num_workers=0)
    assert_same([chained], epochs(df.Zip([a, b, c]).batch(50), num_workers=0))
    assert (chained["b"] == chained["c"]).sum() < 6


@pytest.mark.parametrize("order", [lambda r: r.sample(length=40), lambda r: r.mix(r[:9])])
def test_a_state_is_refused_once_the_blocks_that_order_it_have_changed(order, tmp_path):
    def build(group):
        file = write_parquet(tmp_path / "a.parquet", range(40), group, size=8)
        return order(df.Parquet(file)).batch(4)

    _, state = stop_after(build(5).loader(num_workers=0), 2)
    assert len(list(resume(build(5), state))) > 5
    with pytest.raises(df.DataflowError, match="another dataset"):
        resume(build(8), state)


def test_a_grouped_epoch_is_finished_at_another_batch_size_even_across_a_second_resume():
    def build(size):
        rows = [{"image": np.zeros((4, 2 + 6 * (x % 2), 3), "u1"), "x": x} for x in range(48)]
        return df.FromSequence(rows).shuffle().batch(size, pad=0, group_by="aspect_ratio")

    whole = flat(epochs(build(6), num_workers=0))
    first, state = stop_after(build(6).loader(num_workers=0), 2)
    second, state = stop_after(resume(build(4), state), 2)
    third = list(loader := resume(build(2), state))
    assert flat(first + second + third) == whole and {len(batch["x"]) for batch in third} == {2}
    assert xs(loader) == xs(epochs(build(2), 2, num_workers=0)[24:])


def test_an_epoch_of_shuffled_batches_is_finished_at_its_own_batch_size():
    whole = xs(epochs(A.batch(5).shuffle(), num_workers=0))
    _, state = stop_after(A.batch(5).shuffle().loader(num_workers=0), 2)
    with pytest.warns(df.DataflowWarning, match=r"state's batch sizes, \[5\]"):
        loader = resume(A.batch(3).shuffle(), state)
    assert xs(loader) == whole[2:] and [len(x) for x in xs(loader)] == [3] * 10


def test_errors_of_sources_without_paths_are_counted_apart():
    parts = [df.FromSequence([{"x": 0}, {"x": 1}]) for _ in range(3)]
    rows = parts[0].concat(*parts[1:]).cache().map(lambda x: 1 // int(x), "x")
    with pytest.warns(df.DataflowWarning), rows.loader(num_workers=0, on_error="skip") as loader:
        assert len([*loader, *loader]) == 6 and len(loader.errors) == 3


@pytest.mark.parametrize(
    "dataset",
    [
        df.FromArrays(x=np.arange(900)).filter(lambda row: row["x"] in (1, 700)).batch(60),
        df.FromArrays(x=np.arange(900)).batch(1).filter(lambda x: x[0] in (1, 700), "x"),
        df.FromIterable(lambda: ({"x": x} for x in range(900)))
        .filter(lambda x: x in (1, 700), "x")
        .batch(60),
    ],
    ids=["rows", "batches", "iterable"],
)
def test_a_rank_whose_batch_is_filtered_out_gets_marked_padding(dataset):
    with pytest.warns(df.DataflowWarning, match="stand in"):
        ranks = [epochs(dataset, num_workers=0, rank=rank, world_size=3) for rank in range(3)]
    batches = [batch for own in ranks for batch in own]
    assert len({len(own) for own in ranks}) == 1 and set(flat(batches)) == {1, 700}
    assert sorted(x for batch in batches for x in batch["x"][batch["_valid"]]) == [1, 700]


@pytest.mark.filterwarnings("ignore::dataflow.DataflowWarning")
def test_an_iterables_replacements_do_not_depend_on_how_it_is_cut():
    rows = df.FromIterable(lambda: ({"x": x} for x in range(40))).map(
        lambda x: x + 0 // (x % 9), "x"
    )
    found = [flat(epochs(rows.batch(n), num_workers=0, on_error="replace")) for n in (1, 7)]
    assert found[0] == found[1] and len(found[0]) == 40 and not any(x % 9 == 0 for x in found[0])


@pytest.mark.filterwarnings("ignore::dataflow.DataflowWarning")
def test_ranks_stay_in_step_when_only_a_resume_cuts_a_batch_that_a_filter_keeps():
    rows = df.FromArrays(x=np.arange(8))
    kept = rows.batch(2).filter(lambda x: x[0] == 7, "x")
    first = rows.batch(7).loader(num_workers=0)
    next(iter(first))
    ranks = [kept.loader(num_workers=0, rank=rank, world_size=2) for rank in (0, 1)]
    for loader in ranks:
        loader.load_state_dict(first.state_dict())
    assert [[batch["_valid"].tolist() for batch in own] for own in ranks] == [[[True]], [[False]]]


@pytest.mark.filterwarnings("ignore::dataflow.DataflowWarning")
@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_an_epoch_that_a_filter_empties_is_not_blamed_on_one_failed_sample(on_error):
    rows = df.FromArrays(x=np.arange(6)).map(lambda x: 6 // int(x), "x")
    nothing = rows.batch(3).filter(lambda batch: False)
    assert epochs(nothing, num_workers=0, on_error=on_error) == []
