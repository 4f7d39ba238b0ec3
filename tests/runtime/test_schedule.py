"""Sharding and resuming, by property."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataflow.plan.batching.cuts import BatchCuts
from dataflow.runtime.schedule import Schedule
from tests.support.pipelines import numbers

quick = settings(derandomize=True, deadline=None, database=None)
sizes, worlds = st.integers(1, 9), st.integers(1, 6)


def run(dataset, world, state=None, steps=None):
    """Each rank's batches, and the state after them, which must be equal on all ranks."""
    ranks, states = [], []
    for rank in range(world):
        loader = dataset.loader(num_workers=0, rank=rank, world_size=world)
        if state is not None:
            loader.load_state_dict(state)
        ranks.append([batch for _, batch in zip(range(steps or 999), loader, strict=False)])
        assert state or steps or len(ranks[-1]) == len(loader)
        states.append(loader.state_dict())
    assert len({len(batches) for batches in ranks}) == 1
    assert all(state == states[0] for state in states)
    return ranks, states[0]


def real(ranks):
    """The (index, draw) of every sample that is not padding."""
    return [
        (int(x), float(draw))
        for batches in ranks
        for batch in batches
        for n, (x, draw) in enumerate(zip(batch["x"], batch["draw"], strict=True))
        if "_valid" not in batch or batch["_valid"][n]
    ]


def drawing(length):
    return numbers(length).shuffle().map_samples(lambda row, rng: {**row, "draw": rng.random()})


@quick
@given(st.integers(1, 300), sizes, worlds, st.booleans(), st.booleans())
def test_ranks_get_equally_many_batches_and_every_position_once(n, size, world, drop, contiguous):
    cuts = BatchCuts(n, size, drop, contiguous, world)
    ranks = [list(Schedule(cuts, rank).tasks(0, 0)) for rank in range(world)]
    assert {len(tasks) for tasks in ranks} == {cuts.rounds()}
    tasks = [task for tasks in ranks for task in tasks]
    positions = sorted(p for task in tasks if task.valid is not False for p in task.positions)
    assert positions == list(range(n - n % (size * world) if drop else n))
    assert all((size if drop else 1) <= len(task.positions) <= size for task in tasks)
    unavoidable = not drop and (n < world or (size == 1 and n % world > 0))
    assert all((task.valid is not None) == unavoidable for task in tasks)
    for step, task in enumerate(ranks[0], 1):
        assert (task.cursors[-1] is None) == (step == cuts.rounds())
        assert cuts.cursor_after(step) == (task.cursors[-1] or cuts.end(0))
        rest = [task.positions for task in Schedule(cuts).tasks(0, 0, cuts.cursor_after(step))]
        assert rest == [task.positions for task in ranks[0][step:]]


@pytest.mark.filterwarnings("ignore::dataflow.DataflowWarning")
@settings(quick, max_examples=40)
@given(st.integers(1, 60), sizes, worlds, worlds, st.integers(1, 8))
def test_a_state_gives_the_rest_of_the_epoch_at_any_world_size(length, size, before, after, steps):
    dataset = drawing(length).batch(size)
    whole = sorted(real(run(dataset, 1)[0]))
    head, state = run(dataset, before, steps=steps)
    tail = run(dataset, after, state)[0] if state["epoch"] == 0 else []
    assert sorted(real(head) + real(tail)) == whole


def test_single_rows_are_padded_and_marked():
    with pytest.warns(UserWarning, match="_valid"):
        ranks, _ = run(numbers(200), 3)
    assert sorted(r["x"] for rows in ranks for r in rows if r["_valid"]) == list(range(200))


def test_ten_samples_on_three_ranks_need_no_padding():
    ranks, _ = run(drawing(10).batch(3), 3)
    assert [[len(batch["x"]) for batch in batches] for batches in ranks] == [[1, 3], [1, 2], [1, 2]]
    assert sorted(x for x, _ in real(ranks)) == list(range(10))
