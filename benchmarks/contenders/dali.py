"""The recipes in DALI on the CPU, with its fused decode and crop."""

from benchmarks.contenders import BATCH, MEAN, STD


def stream(folder, recipe, workers, batch=BATCH):
    import numpy as np
    from nvidia.dali import fn, pipeline_def, types

    @pipeline_def(batch_size=batch, num_threads=workers, device_id=None, seed=0)
    def pipeline():
        files, labels = fn.readers.file(file_root=folder, shuffle_after_epoch=recipe == "train")
        if recipe == "train":
            images = fn.decoders.image_random_crop(
                files, random_area=[0.08, 1], random_aspect_ratio=[3 / 4, 4 / 3], num_attempts=10
            )
            images = fn.resize(images, size=[224, 224])
            mirror = fn.random.coin_flip()
        else:
            images, mirror = fn.resize(fn.decoders.image(files), resize_shorter=256), 0
        images = fn.crop_mirror_normalize(
            images,
            crop=(224, 224),
            mirror=mirror,
            mean=[255 * m for m in MEAN],
            std=[255 * s for s in STD],
            dtype=types.FLOAT,
            output_layout="CHW",
        )
        return images, labels

    running = pipeline()
    while True:
        images, _ = running.run()
        yield np.asarray(images.as_tensor())  # A view: DALI is spared the copy that users make.
