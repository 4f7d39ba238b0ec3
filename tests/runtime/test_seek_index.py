import os

import pytest

import dataflow as df
from tests.support.images import encode, picture
from tests.support.pipelines import assert_same, epochs, run_script, training_ops, write_folder


def entries(loader):
    return loader._seek_index.index.stats().entries


def test_the_ranks_of_a_host_fill_one_index(tmp_path):
    root = write_folder(tmp_path / "data")
    dataset = df.ImageFolder(root).shuffle().map(training_ops(16)).batch(2)
    options = {"num_workers": 0, "rank": 0, "world_size": 2}
    with dataset.loader(**options) as loader, dataset.loader(num_workers=0) as alone:
        other_rank = f"""
            import dataflow as df
            crops = df.ImageFolder({str(root)!r}).shuffle().map(df.ops.RandomResizedCrop(16))
            list(crops.batch(2).loader(num_workers=1, rank=1, world_size=2))
        """
        run_script(tmp_path, other_rank)
        assert entries(loader) >= 6
        batches = [*loader, *loader]
        assert (entries(loader), entries(alone)) == (12, 0)
    assert_same(batches, epochs(dataset, 2, seek_index=False, **options))


def write_copies(root, data, count):
    (root / "a").mkdir()
    for number in range(count):
        (root / "a" / f"{number}.jpg").write_bytes(data + bytes([number]))
    return df.ImageFolder(root).map(df.ops.CenterCrop(8))


@pytest.mark.parametrize(("budget", "expected"), [(True, 10), (150_000, 2)])
def test_only_a_budget_keeps_large_photographs_out(tmp_path, budget, expected):
    data = encode(picture(8, 8).repeat(378, 0).repeat(200, 1), subsampling=1)  # A 57 KB entry.
    with write_copies(tmp_path, data, 10).loader(num_workers=0, seek_index=budget) as loader:
        list(loader)
        assert entries(loader) == expected


def test_a_running_loader_sees_a_rewrite_of_the_same_size_and_time(tmp_path):
    old, new = (encode(picture(64, 300, seed=seed)).ljust(50_000) for seed in (0, 1))
    dataset, file = write_copies(tmp_path, old, 1), tmp_path / "a" / "0.jpg"
    with dataset.loader(num_workers=0) as loader:
        (first,), before = loader, file.stat()
        file.write_bytes(new + b"\0")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        (second,) = loader
        assert entries(loader) == 2
    assert (first["image"] != second["image"]).any()
    assert_same([second], epochs(dataset, num_workers=0, seek_index=False))


def test_cache_dir_is_local_and_never_becomes_a_class(tmp_path):
    root = write_folder(tmp_path / "data")
    (tmp_path / "link").symlink_to(root)
    dataset = df.ImageFolder(root).map(training_ops())
    for inside in root, root / "index", root / "index" / ".x", tmp_path / "link" / "index":
        with pytest.raises(df.DataflowError, match=r"cache_dir .* would be read as data"):
            dataset.loader(cache_dir=inside)
    with pytest.raises(df.DataflowError, match="cache_dir must name a local folder"):
        dataset.loader(cache_dir="s3://bucket/index")
    epochs(dataset, num_workers=0, cache_dir=root / ".index")
    assert df.ImageFolder(root).classes == ["a", "b", "c"]


def test_the_default_budget_fits_a_limited_address_space(tmp_path):
    text = f"""
        import resource
        import dataflow as df
        rows = df.FromSequence([{{"image": {encode(picture(16, 16))!r}}}] * 100_000)
        rows = rows.map([df.ops.Decode(), df.ops.CenterCrop(8)])
        pages = int(open("/proc/self/statm").read().split()[0])
        resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() * 2 + 2**29, -1))
        with rows.loader(num_workers=0) as loader:
            next(iter(loader))
            assert loader._seek_index.index.stats().entries == 1
    """
    run_script(tmp_path, text)
