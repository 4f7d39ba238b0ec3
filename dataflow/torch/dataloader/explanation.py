"""`DataLoader.explain`: what the loader makes of its dataset."""

from __future__ import annotations

from typing import Any

from torch.utils.data import default_collate

from dataflow.errors import printable
from dataflow.host.shared_memory import has_memfd
from dataflow.torch.dataloader.swaps import Swaps


def explain(loader: Any, left_because: str | None) -> str:
    """`left_because` says why the loader is left to torch, if it is."""
    where = f"num_workers={loader.num_workers}"
    lines = [f"DataLoader of {printable(type(loader.dataset).__name__)}, {where}"]
    if left_because:
        return f"{lines[0]}\n  It runs as torch's does, since {left_because}."
    swaps = Swaps(loader.dataset).swaps
    lines.append(
        "  Images: PIL.Image.open defers RGB and grey JPEGs. Other readers run as they are."
    )
    lines.append("  Transforms:" if swaps else "  Transforms: none is known among its attributes.")
    for path, new in swaps:
        lines.append(printable(f"    dataset{'.' * (path[0] != '[')}{path} = {new.describe()}"))
    lines.append(f"  Batches: {_batches(loader)}")
    return "\n".join(lines)


def _batches(loader: Any) -> str:
    if not (loader.num_workers and loader.batch_sampler is not None and has_memfd()):
        return "made as torch makes them."
    if loader.collate_fn is default_collate:
        return "large tensors are collated in shared memory that is used again."
    return "collate_fn runs as it is, and its large tensors are copied to shared memory."
