import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import dataflow as df
from dataflow import ops
from dataflow.errors import PlanError
from tests.support.colors import assert_same_distribution, assert_shares


def batches(count=1, size=5, dtype="float32", shape=(3, 12, 16), layout="CHW"):
    """Batches in which row `i` has the label `i`."""
    images = df.RandomData(count * size, {"image": ("uint8", shape)})
    labels = df.FromSequence([{"label": row % size} for row in range(count * size)])
    steps = [ops.ToLayout(layout, "CHW")]
    if dtype != "uint8":
        steps.append(ops.Normalize(0.5, 0.2, dtype=dtype))
    return images.zip(labels).map(steps).batch(size)


def run(ds):
    return list(ds.loader(num_workers=0))


def partners(array, partner):
    return np.roll(array, 1, 0) if partner == "rolled" else array[::-1]


def test_mixup_equals_torchvision():
    (before,), (after,) = run(batches()), run(batches().map(ops.MixUp(num_classes=7)))
    reference, labels = v2.MixUp(num_classes=7), torch.tensor(before["label"])
    params = {"lam": float(after["label"][0, 0]), "labels": labels, "batch_size": 5}
    np.testing.assert_array_equal(
        after["image"], reference.transform(torch.tensor(before["image"]), params)
    )
    np.testing.assert_array_equal(after["label"], reference.transform(labels, params))


@pytest.mark.parametrize("partner", ["rolled", "reversed"])
@pytest.mark.parametrize(("dtype", "gap"), [("float32", 1e-6), ("float16", 2e-3), ("uint8", 0.501)])
def test_mixup_blends_images_and_labels_alike(partner, dtype, gap):
    plain = batches(dtype=dtype)
    (before,), (after,) = run(plain), run(plain.map(ops.MixUp(num_classes=5, partner=partner)))
    share, images = float(after["label"][0, 0]), before["image"].astype(float)
    assert 0.01 < share < 0.99
    assert after["image"].dtype == dtype
    for name, rows, tolerance in (("image", images, gap), ("label", np.eye(5), 1e-6)):
        expected = share * rows + (1 - share) * partners(rows, partner)
        np.testing.assert_allclose(after[name], expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("partner", ["rolled", "reversed"])
@pytest.mark.parametrize("layout", ["CHW", "HWC", "WCH"])
def test_cutmix_pastes_one_rectangle_and_labels_follow_its_area(partner, layout):
    plain = batches(6, layout=layout)
    mixed = plain.map(ops.CutMix(num_classes=5, partner=partner))
    order = [0, *(layout.index(letter) + 1 for letter in "CHW")]
    shares = set()
    for before, after in zip(run(plain), run(mixed), strict=True):
        old, new = before["image"].transpose(order), after["image"].transpose(order)
        changed = (old != new).any((0, 1))
        np.testing.assert_array_equal(changed, np.outer(changed.any(1), changed.any(0)))
        np.testing.assert_array_equal(new, np.where(changed, partners(old, partner), old))
        share = 1 - changed.mean()
        expected = share * np.eye(5) + (1 - share) * partners(np.eye(5), partner)
        np.testing.assert_allclose(after["label"], expected, atol=1e-6)
        shares.add(share)
    assert len(shares) > 3


@pytest.mark.parametrize(("name", "alpha"), [("MixUp", 0.2), ("MixUp", 3.0), ("CutMix", 1.0)])
def test_shares_are_drawn_as_torchvision_draws_them(name, alpha):
    torch.manual_seed(0)
    reference, image = getattr(v2, name)(alpha=alpha), torch.zeros(2, 3, 12, 16)
    drawn = [reference.make_params([image]) for _ in range(1500)]
    mixed = batches(800, 2, "uint8").map(getattr(ops, name)(alpha=alpha, num_classes=2))
    ours = [float(batch["label"][0, 0]) for batch in run(mixed)]
    theirs = [params.get("lam", params.get("lam_adjusted")) for params in drawn]
    assert_same_distribution(np.round(ours, 4), np.round(theirs, 4))


def test_a_choice_gives_each_batch_one_of_the_two():
    plain = batches(200, 2)
    either = ops.RandomChoice([ops.MixUp(alpha=9, num_classes=2), ops.CutMix(num_classes=2)])
    assert plain.map(either).spec["label"].shape == (None, 2)
    cut = [
        bool(np.isin(after["image"], before["image"]).all())
        for before, after in zip(run(plain), run(plain.map(either)), strict=True)
    ]
    assert_shares(cut, {True: 0.5, False: 0.5})


@pytest.mark.parametrize("op", [ops.MixUp, ops.CutMix])
def test_a_batch_of_one_keeps_its_image(op):
    (before,), (after,) = run(batches(size=1)), run(batches(size=1).map(op(num_classes=1)))
    np.testing.assert_allclose(after["image"], before["image"], atol=1e-6)
    np.testing.assert_allclose(after["label"], [[1]], atol=1e-6)


def test_one_hot_smooths_as_the_loss_would_before_or_after_the_batch():
    labels = df.FromSequence([{"label": label} for label in (2, 0, 3)])
    op = ops.OneHot(4, label_smoothing=0.1)
    (early,), (late,) = run(labels.map(op).batch(3)), run(labels.batch(3).map(op))
    np.testing.assert_array_equal(early["label"], late["label"], strict=True)
    logits = torch.arange(12.0).reshape(3, 4).sin()
    loss = torch.nn.functional.cross_entropy
    expected = loss(logits, torch.tensor([2, 0, 3]), label_smoothing=0.1)
    assert loss(logits, torch.tensor(late["label"])).item() == pytest.approx(expected.item())


def test_smoothed_labels_are_mixed_as_they_are():
    (hard,) = run(batches().map(ops.MixUp(num_classes=5)))
    (soft,) = run(batches().map([ops.OneHot(5, 0.1), ops.MixUp()]))
    np.testing.assert_allclose(soft["label"], hard["label"] * 0.9 + 0.02, atol=1e-6)


def test_labels_may_have_another_name():
    mixed = batches().rename(label="target").map(ops.MixUp(num_classes=5, labels_getter="target"))
    assert run(mixed)[0]["target"].shape == (5, 5)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda ds: ds.map(ops.MixUp(num_classes=5)), "after .batch"),
        (lambda ds: ds.batch(2).map(ops.MixUp()), "give num_classes"),
        (lambda ds: ds.batch(2).map([ops.OneHot(5), ops.CutMix(num_classes=6)]), r"\(N, 6\)"),
        (lambda ds: ds.map([ops.OneHot(5), ops.OneHot(5)]), "needs class numbers"),
        (lambda ds: ds.batch(2).map(ops.MixUp(num_classes=5, labels_getter="y")), "no column 'y'"),
    ],
)
def test_a_wrong_pipeline_is_refused_before_it_runs(build, message):
    rows = df.RandomData(4, {"image": ("uint8", (4, 4, 3)), "label": ("int64", ())})
    with pytest.raises(PlanError, match=message):
        build(rows).loader(num_workers=0)


def test_a_class_out_of_range_is_named():
    with pytest.raises(df.SampleError, match="holds the class 4, but num_classes is 4"):
        run(batches().map(ops.MixUp(num_classes=4)))


def test_cutmix_does_not_guess_the_axes_of_a_planar_batch():
    rows = df.FromSequence([(np.zeros((3, 8, 8), np.float32), 0)] * 2).batch(2)
    with pytest.raises(df.SampleError, match="looks like NCHW"):
        run(rows.map(ops.CutMix(num_classes=1)))
    assert run(rows.map([ops.ToLayout("NCHW", "NCHW"), ops.CutMix(num_classes=1)]))


def test_a_column_of_class_numbers_is_not_taken_for_shares():
    dataset = df.FromArrays(image=np.zeros((2, 4, 4, 3), np.uint8), label=[[3], [7]]).batch(2)
    with pytest.raises(df.SampleError, match=r"shape \(N,\)"):
        dataset.map(ops.MixUp())[0]
