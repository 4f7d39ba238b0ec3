"""The recipes in dataflow."""

from benchmarks.contenders import BATCH, MEAN, STD


def transforms(recipe):
    from dataflow import ops

    if recipe == "train":
        geometry = [ops.RandomResizedCrop(224), ops.RandomHorizontalFlip()]
    else:
        geometry = [ops.Resize(256), ops.CenterCrop(224)]
    return [*geometry, ops.Normalize(MEAN, STD), ops.ToLayout("CHW")]


def dataset(folder, recipe="train", batch=BATCH, reduce=False, cached=False):
    import dataflow as df
    from dataflow import ops

    rows = df.ImageFolder(folder)
    steps = [ops.Decode(reduce=True) if reduce else ops.Decode(), *transforms(recipe)]
    if cached:
        rows = rows.map(steps.pop(0)).cache()
    if recipe == "train":
        rows = rows.shuffle()
    return rows.map(steps).batch(batch)


def forever(loader, skip_epochs=0, column="image"):
    """The loader's images, epoch after epoch."""
    try:
        for _ in range(skip_epochs):
            for _ in loader:
                pass
        while True:
            for batch in loader:
                yield batch[column]
    finally:
        loader.close()


def stream(folder, later=False, loader=None, **pipeline):
    """A first epoch, held for ever by keeping the seek index off, or else the `later` ones."""
    options = {"seek_index": later, **(loader or {})}
    yield from forever(dataset(folder, **pipeline).loader(**options), skip_epochs=int(later))
