"""split and kfold: groups, strata, and copies of a source row."""

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import dataflow as df
from dataflow.plan.selection.parts import connect
from tests.support.pipelines import epochs

RNG = np.random.default_rng(0)
PATIENT = RNG.permutation(np.repeat(np.arange(120), RNG.integers(1, 12, 120)))
LABEL = (PATIENT % 10 == 0) & (RNG.random(len(PATIENT)) < 0.7)
ROWS = df.FromArrays(x=np.arange(len(PATIENT)), patient=PATIENT.astype(str), label=LABEL)


@pytest.mark.parametrize("stratify", [None, "label"])
@pytest.mark.parametrize("group", [None, "patient"])
def test_each_row_is_validated_once_and_no_patient_is_on_both_sides(stratify, group):
    folds = ROWS.shuffle().kfold(4, stratify=stratify, group=group)
    assert sorted(x for _, val in folds for x in val.column("x")) == list(range(len(ROWS)))
    for train, val in folds:
        assert sorted([*train.column("x"), *val.column("x")]) == list(range(len(ROWS)))
        assert abs(len(val) - len(ROWS) / 4) <= (6 if group else 1)
        assert not group or not set(train.column("patient")) & set(val.column("patient"))
        assert not stratify or abs(val.column("label").sum() - LABEL.sum() / 4) <= (
            6 if group else 1
        )


def test_the_seed_alone_decides_a_grouped_split():
    def val(rows, seed):
        return sorted(rows.split([0.8, 0.2], seed, group="patient")[1].column("x"))

    assert val(ROWS, 1) == val(ROWS.shuffle(), 1)
    assert len(set(val(ROWS, 1)) & set(val(ROWS, 2))) < len(val(ROWS, 1)) / 2


def test_no_part_is_left_without_a_group_unless_there_are_too_few():
    rows = df.FromArrays(patient=np.repeat([0, 1], 50))
    assert [len(part) for part in rows.split([0.99, 0.01], group="patient")] == [50, 50]
    with pytest.raises(df.DataflowError, match="needs 3 parts, but 'patient' gives 2"):
        len(rows.kfold(3, group="patient")[0][0])


def test_a_fold_is_written_to_yaml(tmp_path):
    val = df.FromArrays(x=np.arange(9)).kfold(3, seed=4)[2][1]
    (tmp_path / "a.yaml").write_text(val.to_yaml())
    assert "part: 2.val" in val.to_yaml()
    assert df.from_yaml(tmp_path / "a.yaml").column("x").tolist() == val.column("x").tolist()


A, B = df.FromArrays(x=np.arange(60)), df.FromArrays(y=np.arange(180))


@pytest.mark.parametrize(
    "rows",
    [A.repeat(3).take(150), B.zip(A.repeat(3)), A.concat(A[:20].repeat(3)), A[[*range(60)] * 2]],
)
def test_all_copies_of_a_source_row_fall_in_one_part(rows):
    train, val = (part.column("x") for part in rows.split([0.75, 0.25]))
    assert not set(train) & set(val) and sorted([*train, *val]) == sorted(rows.column("x"))
    assert abs(len(val) - len(rows) / 4) <= 4


def test_a_source_that_was_built_twice_is_one_source(folder):
    twice = df.ImageFolder(folder, with_path=True).concat(df.ImageFolder(folder, with_path=True))
    train, val = (set(part.column("path")) for part in twice.split([0.5, 0.5]))
    assert len(train) == len(val) == 6 and not train & val


def test_rows_that_cannot_be_kept_apart_are_split_with_a_warning():
    pairs = A.zip(A[1:].rename(x="next"))
    with pytest.warns(df.DataflowWarning, match="share source rows"):
        assert [len(part) for part in pairs.split([0.8, 0.2])] == [47, 12]


@pytest.mark.parametrize("seed", range(20))
def test_connect_finds_scipys_components(seed):
    rng = np.random.default_rng(seed)
    links = [(rng.integers(0, 60, 45), rng.integers(0, 40, 45)) for _ in range(2)]
    rows = np.concatenate([rows for rows, _ in links])
    keys = np.concatenate([60 + 40 * n + keys for n, (_, keys) in enumerate(links)])
    expected = connected_components(coo_array((np.ones(90), (rows, keys)), (140, 140)), False)[1]
    assert connect(60, links).tolist() == np.unique(expected[:60], return_inverse=True)[1].tolist()


def test_rows_that_keep_length_cuts_off_do_not_come_back():
    cut = A.repeat_samples(3, keep_length=True)
    assert cut.filter(lambda x: x % 2, "x").column("x").max() == 19
    assert max(part.column("x").max() for part in cut.split([0.5, 0.5])) == 19
    assert cut.sample(balanced="x").column("x").max() == 19


def test_a_filter_is_asked_each_time_only_if_its_own_column_is_drawn():
    rows = A.map_samples(lambda row: {**row, "coin": np.random.random()})
    assert len(rows.filter(lambda x: x < 7, "x")) == 7
    heads = epochs(rows.filter(lambda coin: coin < 0.5, "coin"), 4, num_workers=0)
    assert all(row["coin"] < 0.5 for row in heads) and len({row["x"] for row in heads}) > 45


def test_each_of_many_filters_is_asked_once_about_each_row_and_opened_a_few_times(monkeypatch):
    asked, opened, rows = [], [], A[:2].shuffle()
    for _ in range(30):
        rows = rows.filter(lambda x: not asked.append(x), "x").map(lambda x: x, "x").rename(x="x")
    open_source = df.plan.Source.open
    monkeypatch.setattr(df.plan.Source, "open", lambda node: opened.append(1) or open_source(node))
    assert len(rows) == 2 and len(asked) == 30 * 2 and len(opened) < 30 * 10


@pytest.mark.parametrize("seed", range(3))
def test_groups_with_mixed_labels_are_stratified(seed):
    labels = np.concatenate([np.arange(10) < (9 if patient < 5 else 1) for patient in range(20)])
    rows = df.FromArrays(patient=np.repeat(np.arange(20), 10), label=labels)
    folds = rows.kfold(5, seed, "label", "patient")
    assert [(len(val), val.column("label").sum()) for _, val in folds] == [(40, 12)] * 5


def test_a_draw_in_one_class_or_in_few_rows_is_seen():
    def drop(label, rng):
        return -1 if label == 1 and rng.random() < 1e-9 else label

    def drop_from_row(row):
        return {"label": -1 if row["label"] == 1 and np.random.random() < 0.4 else row["label"]}

    for labels in np.arange(10_000) // 500, np.arange(3):
        source = df.FromArrays(label=labels)
        for rows in source.map(drop, "label"), source.map_samples(drop_from_row):
            assert not rows.filter(lambda label: label >= 0, "label").node.sized
