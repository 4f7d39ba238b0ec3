"""The warp, the resize and the pyramid beside OpenCV, on one thread, without antialiasing."""

import dataclasses
import itertools

from benchmarks.harness.contender import Contender
from benchmarks.suites.geometry import HEIGHT, WIDTH, photographs

JOBS = {
    "warp": "Bilinear rotation by 15 degrees",
    "resize": "Bilinear resize",
    "pyramid": "One level of a Gaussian pyramid",
}


def _stream(function, files):
    for image in itertools.cycle(list(photographs(files))):
        yield function(image)[None]


def in_dataflow(job, files):
    from dataflow import ops

    jobs = {
        "warp": lambda: ops.Rotate(15, expand=False),
        "resize": lambda: ops.Resize((224, 224), antialias=False),
        "pyramid": ops.PyramidDown,
    }
    yield from _stream(jobs[job](), files)


def in_opencv(job, files):
    import cv2

    cv2.setNumThreads(1)
    matrix = cv2.getRotationMatrix2D(((WIDTH - 1) / 2, (HEIGHT - 1) / 2), 15, 1)
    jobs = {
        "warp": lambda image: cv2.warpAffine(image, matrix, (WIDTH, HEIGHT)),
        "resize": lambda image: cv2.resize(image, (224, 224)),
        "pyramid": lambda image: cv2.pyrDown(image, borderType=cv2.BORDER_REPLICATE),
    }
    yield from _stream(jobs[job], files)


def run(bench):
    # A turn of a quarter the length still holds hundreds of calls.
    bench = dataclasses.replace(bench, seconds=bench.seconds / 4)
    for job, title in JOBS.items():
        options = {"job": job, "files": bench.data.sources[:8]}
        contenders = [
            Contender("OpenCV", in_opencv, options, "opencv"),
            Contender("dataflow", in_dataflow, options),
        ]
        table = bench.race(f"{title} of {WIDTH}x{HEIGHT} pixels", contenders)
        ratio = table.median("dataflow") / table.median("OpenCV")
        bench.figure(f"{job} / OpenCV", ratio, at_least=0.8)
