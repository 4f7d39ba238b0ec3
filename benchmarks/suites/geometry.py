"""A chain of five geometric ops on one thread: fused, unfused, and in torchvision v2."""

import itertools

from benchmarks.harness.contender import Contender

FUSED = "dataflow, fused"
UNFUSED = "dataflow, optimize=False"
TENSORS = "torchvision v2, tensors"
PILLOW = "torchvision v2, Pillow images"
HEIGHT, WIDTH, BATCH = 375, 500, 8
DEGREES, SHEAR, SCALE, CROP, SIZE = 15, 10, 0.9, 300, 224


def photographs(files):
    import numpy as np
    from PIL import Image

    return np.stack([Image.open(file).convert("RGB").resize((WIDTH, HEIGHT)) for file in files])


def in_dataflow(files, optimize):
    import dataflow as df
    from benchmarks.contenders.ours import forever
    from dataflow import ops

    chain = [
        ops.Rotate(DEGREES, expand=False),
        ops.ShearX(SHEAR, expand=False),
        ops.Scale(SCALE),
        ops.CenterCrop(CROP),
        ops.Resize((SIZE, SIZE)),
    ]
    dataset = df.FromArrays(image=photographs(files)).map(chain).batch(BATCH)
    yield from forever(dataset.loader(num_workers=0, optimize=optimize))


def in_torchvision(files, pillow):
    import numpy as np
    import torch
    from PIL import Image
    from torchvision.transforms import v2
    from torchvision.transforms.v2 import functional as f

    torch.set_num_threads(1)
    bilinear = v2.InterpolationMode.BILINEAR

    def chain(image):
        image = f.rotate(image, DEGREES, bilinear)
        image = f.affine(image, 0, [0, 0], 1, [SHEAR, 0], bilinear)
        image = f.resize(image, [round(HEIGHT * SCALE), round(WIDTH * SCALE)])
        image = f.resize(f.center_crop(image, [CROP, CROP]), [SIZE, SIZE])
        return np.asarray(image if pillow else image.permute(1, 2, 0))

    convert = Image.fromarray if pillow else lambda array: torch.from_numpy(array).permute(2, 0, 1)
    images = itertools.cycle([convert(array) for array in photographs(files)])
    while True:
        yield np.stack([chain(next(images)) for _ in range(BATCH)])


def run(bench):
    files = list(itertools.islice(itertools.cycle(bench.data.sources), 8 * BATCH))
    table = bench.race(
        f"Rotate, shear, scale, crop and resize of {WIDTH}x{HEIGHT} pixels, one thread",
        [
            Contender(TENSORS, in_torchvision, {"files": files, "pillow": False}, "torch"),
            Contender(PILLOW, in_torchvision, {"files": files, "pillow": True}, "torch"),
            Contender(UNFUSED, in_dataflow, {"files": files, "optimize": False}),
            Contender(FUSED, in_dataflow, {"files": files, "optimize": True}),
        ],
    )
    fused = table.median(FUSED)
    bench.figure("fused / unfused", fused / table.median(UNFUSED), at_least=3)
    bench.figure("fused / faster torchvision", fused / table.fastest(TENSORS, PILLOW), at_least=3)
