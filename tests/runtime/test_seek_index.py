import gc
import os
from itertools import islice

import pytest

import dataflow as df
from dataflow.kernels.decode.seek_index import SeekIndex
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
        stats, full = loader.stats(), expected < 10
        assert (stats["seek_index_entries"], stats["seek_index_full"]) == (expected, full)
        assert ("Seek index:\n  full" in loader.explain()) == full


@pytest.mark.parametrize("side", [16, 300])
@pytest.mark.parametrize("budget", [1 << 16, 100_000, 1 << 20])
def test_it_is_called_full_when_it_has_turned_files_away(tmp_path, side, budget):
    dataset = write_copies(tmp_path, encode(picture(side, side)), 160)
    with dataset.loader(num_workers=0, seek_index=budget) as loader:
        list(loader)
        assert loader.stats()["seek_index_full"] == (entries(loader) < 160)
    assert dataset.loader(seek_index=False).stats()["seek_index_full"] is None


def test_one_rank_of_a_host_loads_and_saves_it(tmp_path, monkeypatch):
    dataset = write_copies(tmp_path, encode(picture(32, 32)), 200)
    calls = []
    for method in SeekIndex.save, SeekIndex.load:
        monkeypatch.setattr(
            SeekIndex, method.__name__, lambda *a, m=method: calls.append(m.__name__) or m(*a)
        )

    def ranks():
        options = {"num_workers": 0, "world_size": 4, "cache_dir": tmp_path / ".index"}
        return [dataset.loader(rank=rank, **options) for rank in range(4)]

    loaders = ranks()
    loops = [iter(loader) for loader in loaders]
    assert len(list(islice(zip(*loops, strict=True), 48))) == 48
    for loader, loop in zip(loaders, loops, strict=True):  # Each ends a little after the last.
        list(loop)
        loader.close()
    assert calls.count("save") == 2  # The first to end, and the last for what came since.
    del loaders, loops, loader, loop
    gc.collect()
    calls.clear()
    loaders = ranks()
    assert [entries(loader) for loader in loaders] == [200] * 4
    for loader in loaders:
        loader.close()
    assert calls == ["load"]


def test_a_failed_save_is_one_warning(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(SeekIndex, "save", full_disk)
    dataset = write_copies(tmp_path, encode(picture(32, 32)), 2)
    loader = dataset.loader(num_workers=0, cache_dir=tmp_path / ".index")
    list(loader)
    with pytest.warns(df.DataflowWarning, match="cannot be kept.*No space") as warned:
        loader.close()
        loader.close()
    assert len(warned) == 1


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
