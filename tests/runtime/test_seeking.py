import dataflow as df
from tests.pipelines import assert_same, epochs, run_script, training_ops, write_folder


def entries(loader):
    return loader._seeking.index.stats().entries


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
