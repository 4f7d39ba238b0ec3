"""Lets pickles load that name a module of an earlier release.

Those of release 0.1.0 all do. A later one does only for a class itself, such as a user's base.

A pickle imports a module and takes a class from it. The finder below makes each old module
importable, and answers for the names that it no longer has.
"""

from __future__ import annotations

import importlib
import sys
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# Where the private classes that pickles name are today. Public ones are found by their exports.
PRIVATE_CLASSES = {
    **dict.fromkeys(
        ("Fused", "MergedWarps", "DecodeResize", "RandomCropDecodeResize"), "ops.fused"
    ),
    "Torchvision": "ops.foreign.as_it_is",
    **dict.fromkeys(("Identity", "ToRgb"), "ops.foreign.libraries.conversions"),
    **dict.fromkeys(
        ("ResizeKeepRatio", "RandomResizeKeepRatio", "ResizeWithin", "ResizeEdges"),
        "ops.foreign.libraries.sizing",
    ),
    **dict.fromkeys(
        ("CenterCropOrPad", "RandomCropOrPad", "PadAtEnds", "TrimBorder"),
        "ops.foreign.libraries.sizing",
    ),
    **dict.fromkeys(
        ("TimmRandomSteps", "TimmAutoAugment", "TimmAugMix", "TimmErasing"),
        "ops.foreign.libraries.timm_ops",
    ),
    **dict.fromkeys(("Albumentations", "FusedAlbumentations"), "ops.foreign.albumentations.op"),
    **dict.fromkeys(("RowSpec", "Spec"), "core.spec"),
    "Function": "ops.function",
    "_ByName": "ops.arguments",
    "Url": "storage.locations",
    "_ArraysOrigin": "sources.from_arrays",
    "_CocoOrigin": "sources.coco.source",
    "_FilesOrigin": "sources.image_files",
    "_FolderOrigin": "sources.image_folder",
    "_IterableOrigin": "sources.from_iterable",
    "_ManifestOrigin": "sources.manifest.source",
    "_ParquetOrigin": "sources.parquet.source",
    "_RandomOrigin": "sources.random_data",
    "_SequenceOrigin": "sources.from_sequence",
    "_TarOrigin": "sources.tar.source",
}
OLD_FIELDS = {"origin": "args", "memo": "discarded"}
# By old package: the module that exports its public classes, and its modules that are gone.
_PACKAGES = {
    "": ("ops", "caching rng shm spec warp"),
    "caching": ("", "disk memory"),
    "ops": (
        "ops",
        "affine array callable canvas chance color_jitter color_policy_steps crop decoding elastic "
        "erasing filters flip layout pointwise policies pyramid random_warp resize",
    ),
    "plan": (
        "plan",
        "batch blocks cache cache_numbering cache_reader cache_stores collate concat fed filter "
        "grouping map map_samples mix picking rename repeat repeat_samples roles sampling select "
        "shuffle slices split zip",
    ),
    "runtime": ("", "seeking tail"),
    "sources": (
        "",
        "coco_index locations manifest_columns parquet_columns parquet_files parquet_labels remote "
        "storage storage_reader strings tar_columns tar_index tar_shards tar_table",
    ),
    "torch": ("", "as_is finishing rows"),
}
# Modules that remain, with the classes that have left them.
_LEFT = {
    "ops.base": "Site _Alone",
    "ops.color": "Grayscale RandomAutocontrast RandomEqualize RandomGrayscale RandomInvert "
    "RandomPosterize RandomSolarize",
    "ops.control": "Either RandomApply RandomChoice RandomOrder",
    "ops.detection": "ClampBoundingBoxes ConvertBoundingBoxFormat ConvertMask RandomIoUCrop "
    "SanitizeBoundingBoxes",
    "ops.views": "_ByName",
    "plan.reader": "Batching",
    "sources.coco": "Coco _CocoOrigin _CocoReader",
    "sources.from_arrays": "_ArraysOrigin",
    "sources.from_iterable": "_IterableOrigin",
    "sources.from_sequence": "_SequenceOrigin",
    "sources.image_files": "_FilesOrigin",
    "sources.image_folder": "_FolderOrigin",
    "sources.manifest": "Manifest _ManifestOrigin _ManifestReader",
    "sources.parquet": "Parquet _ParquetOrigin _ParquetReader",
    "sources.random_data": "_RandomOrigin",
}


def find_class(name: str, exporter: str) -> Any:
    """Our class of that name: a private one above, or else an export of `dataflow.<exporter>`."""
    module = importlib.import_module(f"dataflow.{PRIVATE_CLASSES.get(name, exporter)}".rstrip("."))
    if name in PRIVATE_CLASSES:
        return getattr(module, name.replace("Origin", "Args").replace("_ByName", "HashableDict"))
    return getattr(module, name) if name in module.__all__ else None


class Discarded:
    """Stands for whatever an old object had computed and kept. Its owner computes that again."""

    def __init__(self, *arguments: object) -> None:
        pass

    attach = staticmethod(lambda *handle: None)  # Old pickles open shared memory through this.


def _old_attribute(module: str, name: str) -> Any:
    is_class = name.removeprefix("_")[:1].isupper()
    if not is_class or name not in _LEFT.get(module, name).split():
        raise AttributeError(f"module 'dataflow.{module}' has no attribute {name!r}")
    return find_class(name, _PACKAGES[module.rpartition(".")[0]][0]) or Discarded


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        if self.path:
            super().exec_module(module)
        vars(module)["__getattr__"] = partial(_old_attribute, self.name.removeprefix("dataflow."))


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if (module := name.removeprefix("dataflow.")) == name:
            return None
        package, _, leaf = module.rpartition(".")
        if leaf in _PACKAGES.get(package, ("", ""))[1].split():
            return ModuleSpec(name, _Loader(name, ""), is_package=module in _PACKAGES)
        spec = PathFinder.find_spec(name, path) if module in _LEFT else None
        if spec is not None and type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.loader.path)
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder)
