"""The recipes in MindSpore, with its fused decode and crop. Its resize is not antialiased."""

from benchmarks.contenders import BATCH, MEAN, STD


def stream(folder, recipe, workers, layout_first, batch=BATCH):
    import mindspore.dataset as ds
    from mindspore.dataset import vision

    if recipe == "train":
        steps = [vision.RandomCropDecodeResize(224), vision.RandomHorizontalFlip()]
    else:
        steps = [vision.Decode(), vision.Resize(256), vision.CenterCrop(224)]
    mean, std = [255 * m for m in MEAN], [255 * s for s in STD]
    if layout_first:  # The layout changes while a pixel is still one byte.
        steps += [vision.HWC2CHW(), vision.Normalize(mean, std, is_hwc=False)]
    else:
        steps += [vision.Normalize(mean, std), vision.HWC2CHW()]
    rows = ds.ImageFolderDataset(folder, shuffle=recipe == "train", num_parallel_workers=1)
    rows = rows.repeat().map(steps, "image", num_parallel_workers=workers)
    batches = rows.batch(batch, num_parallel_workers=1)
    iterator = batches.create_tuple_iterator(num_epochs=1, output_numpy=True, do_copy=False)
    try:
        for images, _ in iterator:
            yield images
    finally:
        iterator.stop()
