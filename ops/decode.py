"""Decode: from the bytes of a file to pixels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from dataflow.core import checks
from dataflow.core.rows import Array, Sample
from dataflow.core.spec import RowSpec, Spec
from dataflow.errors import OpError
from dataflow.kernels.decode.encoded import CHANNELS
from dataflow.kernels.decode.open_image import MODES, EncodedImage, open_image
from dataflow.ops import arguments
from dataflow.ops.base import Op, Site, Step
from dataflow.ops.engine.image_with_targets import Scene, bind_scene, through_lists
from dataflow.ops.engine.lazy_image import blame

_BYTES = ("encoded", "bytes")


@dataclass(frozen=True)
class Decode(Op):
    """Decode an image file into an (H, W, C) array, or a mask into (H, W) class numbers.

    `mode` is "RGB", "L" (one channel), "RGBA", or "unchanged", which keeps the file's channels
    and 16-bit depth. `exif` turns the picture upright. `truncated="fill"` accepts a file that ends
    early. `reduce` lets a JPEG be decoded at 1/2, 1/4 or 1/8 scale where the resize that follows
    shrinks it that much; this changes pixels.
    """

    mode: Literal["RGB", "L", "RGBA", "unchanged"] = "RGB"
    exif: bool = True
    truncated: Literal["error", "fill"] = "error"
    max_pixels: int = 256_000_000
    reduce: bool = False

    def __post_init__(self) -> None:
        arguments.settle(
            self,
            mode=arguments.option(MODES),
            exif=checks.flag,
            truncated=arguments.option(("error", "fill")),
            max_pixels=arguments.at_least(1),
            reduce=checks.flag,
        )

    def infer_row(self, site: Site) -> RowSpec:
        site.require_columns()
        if not encoded_columns(site) and all(
            site.row[name].leaf.kind != "unknown" for name in site.columns
        ):
            raise OpError(
                f"it needs encoded bytes, but {site.columns[0]!r} is {site.row[site.columns[0]]}",
                "leave Decode out, or name the column of bytes with map's columns",
            )
        names = [name for name in site.columns if site.row[name].role in (None, "image", "mask")]
        specs = {name: site.row[name] for name in names}
        if site.row.batched:
            specs = {name: _listed(spec) for name, spec in specs.items()}
        return site.row.updated({n: through_lists(s, self._decoded) for n, s in specs.items()})

    def _decoded(self, spec: Spec, batched: bool) -> Spec:
        if spec.role == "mask":
            if spec.kind not in _BYTES:
                return spec
            return replace(spec, kind="array", dtype=None, shape=(None, None))
        if spec.kind not in (*_BYTES, "unknown"):
            return spec
        dtype = np.dtype(np.uint8) if self.mode in CHANNELS else None
        shape = (None, None, CHANNELS.get(self.mode))
        return replace(spec, kind="array", dtype=dtype, shape=shape, layout="HWC")

    def bind(self, site: Site) -> Step:
        return bind_scene(self, site)

    def push(self, scene: Scene, draw_id: int) -> None:
        """Nothing is left to do: the scene has opened its pictures through `decoder`."""

    @property
    def decoder(self) -> Decode:
        return self

    def open(self, value: Any, seek_index: Any, indices: bool = False) -> EncodedImage | Array:
        """Read the header of a file. Of a mask, `indices` keeps the numbers that it stores."""
        try:
            if not isinstance(value, bytes):
                if hasattr(value, "getbands") or getattr(value, "ndim", 1) > 1:
                    return self._already_decoded(value)
                value = _as_bytes(value)
            return open_image(
                value,
                mode=self.mode,
                exif=self.exif,
                truncated=self.truncated,
                max_pixels=self.max_pixels,
                indices=indices,
                seek_index=seek_index,
            )
        except Exception as error:
            blame(error, "Decode")
            raise

    def _already_decoded(self, image: Any) -> Array:
        """Users' rows may come decoded. That is fine if they fit `mode`."""
        if self.mode in CHANNELS and hasattr(image, "getbands"):
            image = image.convert(self.mode)
        pixels = np.atleast_3d(image)
        wanted = (np.dtype(np.uint8), (CHANNELS.get(self.mode),))
        if pixels.ndim > 3 or (
            self.mode in CHANNELS and (pixels.dtype, pixels.shape[2:]) != wanted
        ):
            raise OpError(
                f"it needs encoded bytes, but got a {pixels.dtype} array of shape {pixels.shape}",
                "leave Decode out",
            )
        return pixels


def _listed(spec: Spec) -> Spec:
    """In a batch, bytes come as a list."""
    return replace(spec, kind="list", item=spec) if spec.kind in (*_BYTES, "unknown") else spec


def _as_bytes(value: Any) -> bytes:
    if isinstance(value, bytearray | memoryview) or getattr(value, "dtype", None) == np.uint8:
        return bytes(value)
    raise OpError(
        f"it needs the bytes of an image file, but got {type(value).__name__}",
        "read the file first, or name the column of bytes with map's columns",
    )


def encoded_columns(site: Site) -> list[str]:
    """The columns that are known to hold bytes."""
    return [name for name in site.columns if site.row[name].leaf.kind in _BYTES]


def decoded(site: Site) -> Site:
    """`site` as an image op sees it: what is known to be bytes has been decoded."""
    site.require_columns()
    names = tuple(encoded_columns(site))
    return replace(site, row=Decode().infer_row(replace(site, columns=names))) if names else site


def decoding_first(site: Site, step: Step) -> Step:
    """`step`, after the columns that hold bytes are decoded. For ops that use no scene."""
    known = encoded_columns(site)
    decoders = {
        name: Decode().bind(replace(site, columns=(name,)))
        for name in site.columns
        if name in known or site.row[name].kind == "unknown"
    }

    def decode_and_step(sample: Sample) -> None:
        for name, decode in decoders.items():
            if name in known or isinstance(sample.values[name], bytes):
                decode(sample)
                if sample.error is not None:
                    return
        step(sample)

    return decode_and_step if decoders else step
