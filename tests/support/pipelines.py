"""Small datasets, and ways to compare what loaders give."""

import gc
import subprocess
import sys
import textwrap
import time
from unittest import mock

import numpy as np
import psutil
from PIL import Image

import dataflow as df
from dataflow import ops
from dataflow.runtime.executors.process import worker
from dataflow.runtime.executors.splitting import sizing

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
EXECUTORS = [
    {"num_workers": 0},
    {"num_workers": 2},
    {"num_workers": 2, "executor": "thread"},
]


def executor_id(options):
    return "-".join(map(str, options.values()))


def picture(seed, height=60, width=80):
    """Smooth colour with edges and grain, so that every stage of a codec or filter matters."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (5, 7, 3), np.uint8))
    pixels = np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC), np.int16)
    pixels[height // 3 : height // 2] = 255 - pixels[height // 3 : height // 2]
    return Image.fromarray((pixels + rng.integers(-12, 13, pixels.shape)).clip(0, 255).astype("u1"))


def write_folder(root, count=12, classes="abc"):
    """JPEGs of several sizes, named so that sample `i` is `<class>/<i>.jpg`."""
    for index in range(count):
        path = root / classes[index * len(classes) // count] / f"{index:03}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(index, 60 + index % 7, 80 - index % 5).save(path)
    return root


def training_ops(size=64):
    return [
        ops.Decode(),
        ops.RandomResizedCrop(size),
        ops.RandomHorizontalFlip(),
        ops.Normalize(MEAN, STD),
        ops.ToLayout("CHW"),
    ]


def numbers(count):
    """Rows whose `x` is their index."""
    return df.FromSequence([{"x": index} for index in range(count)])


def xs(batches):
    return [np.asarray(batch["x"]).tolist() for batch in batches]


def flat(batches):
    return [x for batch in xs(batches) for x in batch]


def epochs(dataset, count=1, **options):
    """The batches of `count` epochs of a new loader, in one list."""
    with dataset.loader(**options) as loader:
        return [batch for _ in range(count) for batch in loader]


def fingerprint(value):
    """A form of a batch, or of a list of them, that compares by dtype, shape and bytes."""
    if isinstance(value, dict):
        return {name: fingerprint(column) for name, column in value.items()}
    if isinstance(value, list):
        return [fingerprint(item) for item in value]
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    return value


def assert_same(first, second):
    assert len(first) == len(second) > 0
    equal = [fingerprint(a) == fingerprint(b) for a, b in zip(first, second, strict=True)]
    assert all(equal), f"batch {equal.index(False)} differs"


def workers(parent=None):
    """The worker processes of this process, or of another."""
    found = []
    for child in psutil.Process(parent).children():
        try:
            if worker.__name__ in " ".join(child.cmdline()):
                found.append(child)
        except (psutil.Error, OSError):  # It has just ended.
            pass
    return found


def eventually(condition, seconds=20):
    """Whether `condition` comes to hold. The limit is generous: it only ends a failing test."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def script(folder, text):
    """The command that runs `text` as a user's main module."""
    path = folder / "script.py"
    path.write_text(textwrap.dedent(text))
    return [sys.executable, str(path)]


def run_script(folder, text):
    result = subprocess.run(script(folder, text), capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result


def finalizers_in_loop(loader, count=10):
    """Those that this thread runs in `count` turns of a loop. A Ctrl-C in one would be lost."""
    found, before, loop = [], sys.getprofile(), iter(loader)

    def note(frame, event, argument):
        name, is_weak = frame.f_code.co_name, "weakref" in frame.f_code.co_filename
        if name == "__del__" or (is_weak and name in ("__call__", "remove", "_remove")):
            found.append(frame.f_code)

    next(loop)
    gc.disable()
    sys.setprofile(note)
    try:
        for _ in range(count):
            next(loop)
    finally:
        sys.setprofile(before)
        gc.enable()
    list(loop)
    return found


def every_batch_split():
    """A context in which workers split every batch that can be, into parts of a few samples."""
    return mock.patch.multiple(sizing, _LEAST_SAMPLES=1, _SLOW_PART=1e-9)
