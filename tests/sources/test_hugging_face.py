import json

import pandas as pd
import pytest
from PIL import Image

import dataflow as df
from tests.sources.test_parquet import hugging_face  # noqa: F401
from tests.support.pipelines import assert_same, epochs, training_ops
from tests.support.stored import write_tar


@pytest.fixture
def files(folder):
    return sorted(folder.glob("*/*.jpg"))


@pytest.fixture
def rows(hugging_face, files):  # noqa: F811
    hf = hugging_face
    images = [str(file) if n % 2 else file.read_bytes() for n, file in enumerate(files)]
    features = hf.Features(image=hf.Image(), label=hf.ClassLabel(names=list("abc")))
    return hf.Dataset.from_dict({"image": images, "label": [n // 4 for n in range(12)]}, features)


def test_images_stay_encoded_and_classes_keep_their_names(rows, files):
    dataset = df.FromSequence(rows.select([9, 4, 3]).with_format("numpy"))
    assert dataset.classes == list("abc") and dataset.spec["image"].kind == "encoded"
    assert list(dataset.loader(num_workers=0)) == [
        {"image": files[n].read_bytes(), "label": n // 4} for n in (9, 4, 3)
    ]
    assert dataset.filter(lambda label: label == 1, "label")[0]["image"] == files[4].read_bytes()
    assert hasattr(rows[0]["image"], "getbands")  # The user's dataset is as it was.


def test_a_transform_is_run_as_the_user_wrote_it(rows):
    widths = rows.with_transform(lambda batch: {"x": [image.width for image in batch["image"]]})
    assert df.FromSequence(widths)[1] == {"x": 79}


def test_every_source_gives_the_same_pixels(rows, files, folder, tmp_path):
    def pixels(source, workers=0):
        dataset = source.select("image").shuffle().map(training_ops(16)).batch(5)
        return epochs(dataset, num_workers=workers)

    names = [str(file.relative_to(folder)) for file in files]
    pd.DataFrame({"path": names}).to_csv(tmp_path / "a.csv")
    images = []
    for number, name in enumerate(names):
        with Image.open(folder / name) as image:
            size = {"height": image.height, "width": image.width}
        images.append({"id": number, "file_name": name, **size})
    (tmp_path / "a.json").write_text(json.dumps({"images": images}))
    expected = pixels(df.ImageFolder(folder))
    for source in (
        df.ImageFiles(folder),
        df.Manifest(tmp_path / "a.csv", folder, label=None),
        df.Coco(folder, tmp_path / "a.json"),
        df.TarShards(write_tar(tmp_path / "a.tar", [(f.name, f.read_bytes()) for f in files])),
    ):
        assert_same(pixels(source), expected)
    assert_same(pixels(df.FromSequence(rows), workers=1), expected)


def test_rows_of_a_stream_that_does_not_decode_give_their_bytes():
    rows = [{"image": {"bytes": b"abc", "path": "a.jpg"}, "note": {"path": "x"}}]
    for dataset in (df.FromIterable(lambda: rows), df.FromSequence(rows)):
        assert list(dataset.loader(num_workers=0)) == [{"image": b"abc", "note": {"path": "x"}}]
