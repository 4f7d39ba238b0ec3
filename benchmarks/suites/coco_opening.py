"""Opening a COCO file as large as train2017's. Its targets are set against --baseline."""

import json
import random
import resource
import time
from pathlib import Path

from benchmarks.harness.contender import Contender

IMAGES, ANNOTATIONS = 118_000, 860_000
SECONDS, CPU_SECONDS, PEAK = "s", "s of CPU", "MB at the peak"


def write(folder, images=IMAGES, annotations=ANNOTATIONS):
    """Entries with the keys, and about the lengths, of the real ones: 490 MB in all."""
    rng = random.Random(0)

    def numbers(count, most):
        return [round(rng.uniform(1, most), 2) for _ in range(count)]

    outlines = [json.dumps([numbers(2 * rng.randint(6, 44), 480)]) for _ in range(1000)]

    def image(number):
        name = f"{number:012}.jpg"
        return json.dumps({
            "license": 1, "file_name": name, "coco_url": f"http://images.example/train2017/{name}",
            "height": 480, "width": 640, "date_captured": "2013-11-14 11:18:45",
            "flickr_url": f"http://photos.example/4153/{number:010}_0123456789_z.jpg", "id": number,
        })  # fmt: skip

    def annotation(number):
        box = numbers(4, 240)
        return (
            f'{{"segmentation": {rng.choice(outlines)}, "area": {box[2] * box[3] / 2}, '
            f'"iscrowd": 0, "image_id": {rng.randrange(images)}, "bbox": {box}, '
            f'"category_id": {rng.randint(1, 80)}, "id": {number}}}'
        )

    def category(number):
        return json.dumps({"supercategory": "thing", "id": number + 1, "name": f"kind {number}"})

    lists = {"images": (image, images), "annotations": (annotation, annotations)}
    with open(folder / "instances.json", "w") as file:
        file.write('{"info": {}')
        for name, (entry, count) in {**lists, "categories": (category, 80)}.items():
            file.write(f', "{name}": [')
            file.writelines(", " * bool(n) + entry(n) for n in range(count))
            file.write("]")
        file.write("}")
    (folder / f"{0:012}.jpg").touch()  # Opening looks for one image, and reads none.


def open_file(folder):
    from dataflow import Coco

    start, cpu = time.perf_counter(), time.process_time()
    len(Coco(folder, Path(folder, "instances.json")))
    return {
        SECONDS: time.perf_counter() - start,
        CPU_SECONDS: time.process_time() - cpu,
        PEAK: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
    }


def run(bench):
    contender = Contender("dataflow", open_file, {"folder": bench.data.made("coco", write)})
    title = f"Opening {IMAGES:,} images with {ANNOTATIONS:,} annotations"
    table = bench.repeat(title, [contender], rounds=3)
    if bench.baseline:
        ours, theirs = contender.name, contender.on_baseline().name
        speed = table.median(theirs, SECONDS) / table.median(ours, SECONDS)
        bench.figure("speed / commit 284d257 as the baseline", speed, at_least=4.5)
        memory = table.median(ours, PEAK) / table.median(theirs, PEAK)
        bench.figure("memory / commit 284d257 as the baseline", memory, at_most=0.333)
