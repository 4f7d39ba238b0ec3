"""Names the bottleneck in a profile, and says what to change in the pipeline."""

from __future__ import annotations

from typing import Any

from dataflow.cli.terminal import pluralize
from dataflow.kernels import native
from dataflow.ops.catalog import builtin_ops
from dataflow.plan import Batch, Cache, Map, Node, Source
from dataflow.plan.node import walk

OVERHEAD = "(between ops)"
_NEGLIGIBLE_WAIT = 0.05  # The share of its time that the consumer may wait.
_BUSY = 0.6  # Workers that work less than this share of the time are held up by something else.


def diagnose(result: dict[str, Any], tree: Node) -> tuple[str, list[str]]:
    """The bottleneck, and the changes that would help, best first. `tree` is not optimised."""
    workers, cores, nodes = result["workers"], result["usable_cores"], list(walk(tree))
    if result["wait_share"] < _NEGLIGIBLE_WAIT:
        return "the consumer", ["The loader keeps up, so a faster one would not shorten training."]
    if workers and result["worker_use"] < _BUSY:
        larger = "Use larger batches" if tree.spec.batched else "End the pipeline with `batch`"
        return "handing batches over", [
            f"The workers are often idle. {larger}, so that each task is larger.",
            "Send less: `select` the columns that are used, or keep images as uint8.",
            "Images of unequal sizes are slow to send from a process: try --executor thread.",
        ]
    name = result["ops"][0]["name"]
    reads_files = any(map(_reads_files, nodes))
    advice = _for_reading(reads_files) if name == "read" else _for_op(name, nodes)
    capped = next((node for node in nodes if 0 < node.workers <= workers), None)
    if workers < cores and capped is not None:
        advice.insert(0, f"{capped.name} has workers={capped.workers}, which caps all: raise it.")
    elif workers < cores:
        advice.insert(0, f"Not every usable core has a worker: try --num-workers {cores}.")
    elif name == "read" and reads_files:
        advice.append("More workers than cores help while they wait for files.")
    elif workers > cores:
        advice.append(f"Use fewer workers: {workers} share {pluralize(cores, 'core')}.")
    else:
        advice.append("Every usable core has a worker: get more cores, or use --executor ray.")
    if native.vector_path() == "python":
        advice.insert(0, f"The C kernels are not in use. To get them, {native.REINSTALL}.")
    return name, advice


def _reads_files(node: Node) -> bool:
    """Every source that reads files takes `storage_options`, and no other does."""
    return isinstance(node, Source) and hasattr(node.args, "storage_options")


def _for_reading(reads_files: bool) -> list[str]:
    if reads_files:
        return ["Storage is slow. Copy the data to a local disk, or put `cache` after the source."]
    return ["The source is slow to make its rows. If they never change, put `cache` after it."]


def _for_op(name: str, nodes: list[Node]) -> list[str]:
    """`name` is a key of the loader's `op_seconds`: a step, an op, or fused ops joined by "+"."""
    if name == "Batch" and any(isinstance(node, Batch) and node.collate for node in nodes):
        return ["Make your `collate` faster, or use batch's `pad` or `lists` in its place."]
    if name in ("Batch", "Cache", OVERHEAD):
        return ["Copying dominates. Use larger batches of smaller values, such as uint8."]
    parts = name.split("+")
    fused = ["These ops run as one: --no-optimize shows which is slow."] * (len(parts) > 1)
    if "Decode" in name:
        cached = any(isinstance(node, Cache) for node in nodes)
        return [
            "The cache is not full yet, or too small: raise --seconds, or its max_bytes."
            if cached
            else "If the decoded images fit in memory, put a `cache` step after Decode.",
            "If they are far larger than the output, Decode(reduce=True) saves time. "
            "It changes pixels.",
            *fused,
        ]
    maps = [node for node in nodes if isinstance(node, Map)]
    mapped = next((node for node in maps if any(op.name in parts for op in node.ops)), None)
    built_in = parts[0] in builtin_ops()
    advice = [] if built_in else [f"{name} is your own code: make it faster."]
    if mapped is not None and not built_in:
        advice.append("A built-in op may do the same, and would fuse with its neighbours.")
    if mapped is not None and mapped.child.spec.batched:
        advice.append("It works on whole batches, and costs less on smaller images.")
    elif "Resize" in parts[0] or "Crop" in parts[0]:
        advice.append("Make the output smaller, or `cache` images that are already resized.")
    elif mapped is not None or built_in:
        advice.append("Give it fewer pixels, by cropping or resizing before it.")
    return [*advice, *fused]
