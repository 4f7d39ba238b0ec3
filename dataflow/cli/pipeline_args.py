"""Turns a command's config or folder, and the flags that commands share, into a dataset."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar, cast

import click

import dataflow as df
from dataflow import ops
from dataflow.cli.terminal import config_files, say
from dataflow.config import ConfigError, catalog
from dataflow.config.calls import Parameter
from dataflow.config.document import Scalar
from dataflow.config.error_locator import ErrorLocator
from dataflow.config.errors import FilePosition
from dataflow.config.reading import read_config
from dataflow.config.types import basic
from dataflow.config.types.objects import PathOrUrl
from dataflow.dataset import with_loader_defaults
from dataflow.errors import ArgumentError, printable
from dataflow.runtime.options import Options
from dataflow.storage import listing, locations
from dataflow.storage.files import Storage

F = TypeVar("F", bound=Callable[..., Any])

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PHOTOS_PER_CLASS = 64
_set = click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="A config's variable."
)
_allow_import = click.option(
    "--allow-import", is_flag=True, help="Let the config import Python code."
)
_encoding = click.option("--encoding", metavar="NAME", help="The config's encoding, such as gbk.")


class PipelineArgs:
    """The flags that commands share. `options` has only the loader options that were typed."""

    def __init__(
        self, settings: tuple[str, ...], allow_import: bool, encoding: str | None, **options: Any
    ) -> None:
        self.allow_import, self.encoding = allow_import, encoding
        self.variables: dict[str, str] = {}
        for setting in settings:
            name, equals, value = setting.partition("=")
            if not equals or not name.strip():
                raise ArgumentError(f"--set got {setting!r}", "write --set name=value")
            self.variables[name.strip()] = value
        source = click.get_current_context().get_parameter_source
        default = click.core.ParameterSource.DEFAULT
        self.options = {name: value for name, value in options.items() if source(name) != default}

    def dataset(self, path: str | None) -> df.Dataset:
        """A config's pipeline, or the usual training recipe on a folder or on generated images."""
        if path is not None and not _is_folder(path):
            config_files().append(os.path.expanduser(path))
            dataset = read_config(path, self.variables, self.allow_import, self.encoding, locator())
        elif self.variables:
            raise ArgumentError("--set is for a config, and a folder has no variables")
        else:
            recipe = [
                ops.Decode(),
                ops.RandomResizedCrop(224),
                ops.RandomHorizontalFlip(),
                ops.Normalize(MEAN, STD),
                ops.ToLayout("CHW"),
            ]
            dataset = _open_folder(path or _generate_images()).shuffle().map(recipe).batch(32)
        return with_loader_defaults(dataset, self.options)


def locator() -> ErrorLocator:
    """The one locator for all the configs that the running command reads."""
    shared = click.get_current_context().meta
    return cast(ErrorLocator, shared.setdefault("dataflow.locator", ErrorLocator()))


def _is_folder(path: str) -> bool:
    """Whether a command's argument is a folder of images rather than a config."""
    if locations.is_url(path) or os.path.isdir(os.path.expanduser(path)):
        return True
    if not os.path.exists(os.path.expanduser(path)):
        raise ArgumentError(
            f"there is no file or folder {printable(path)}", "give a config or a folder of images"
        )
    if listing.is_image(os.fsencode(path)):
        raise ArgumentError(f"{printable(path)} is one image", "give the folder that holds it")
    return False


def _open_folder(folder: str) -> df.Dataset:
    """Subfolders are classes, unless only the folder itself has images."""
    storage, root = Storage(), locations.checked("the folder", folder)
    subfolders, files = storage.entries(root)
    if any(map(listing.is_image, files)):
        below = storage.files_below_each(root, map(os.fsdecode, subfolders))
        if not any(listing.is_image(path) for paths in below for path in paths):
            return df.ImageFiles(folder, with_path=True)  # A preview shows the names.
    return df.ImageFolder(folder)


def _generate_images() -> str:
    from dataflow.cli.demo_images import write_photos

    made = tempfile.TemporaryDirectory(prefix="dataflow-")
    folder: str = click.get_current_context().with_resource(made)
    say("No folder or config was given, so this generates some JPEGs to work on.\n", err=True)
    write_photos(Path(folder), _PHOTOS_PER_CLASS)
    return folder


class _LoaderFlag(click.ParamType):  # type: ignore[type-arg]  # It is generic only in later clicks.
    """Reads a flag's text just as the same loader option is read in a config."""

    name = "value"

    def __init__(self, parameter: Parameter) -> None:
        self.type = parameter.type

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self.type.read(Scalar(FilePosition(""), value), basic.Scope("", False))
        except ConfigError as error:
            self.fail(str(error), param, ctx)


def _metavar(value_type: basic.ValueType) -> str:
    """How `--help` shows a flag's value."""
    if isinstance(value_type, basic.AnyOf):
        return "|".join(_metavar(f) for f in value_type.members if not isinstance(f, basic.Null))
    if isinstance(value_type, basic.Choice):
        return "|".join(value_type.options)
    names = {basic.Bool: "true|false", basic.Int: "N", basic.Number: "NUMBER", PathOrUrl: "PATH"}
    return names.get(type(value_type), "VALUE")


def pipeline_flags(*only: str) -> Callable[[F], F]:
    """Adds a config's flags, and a flag for each of the loader's options, or `only` some."""

    def decorate(command: F) -> F:
        for field in reversed(fields(Options)):
            if only and field.name not in only:
                continue
            parameter, flag = catalog.LOADER.named[field.name], field.name.replace("_", "-")
            about = catalog.LOADER_HELP.get(field.name, "")
            about += f"  [default: {str(field.default).lower()}]" * (field.default is not None)
            if isinstance(parameter.type, basic.Bool):
                option = click.option(f"--{flag}/--no-{flag}", help=about)
            else:
                typed, metavar = _LoaderFlag(parameter), _metavar(parameter.type)
                option = click.option(f"--{flag}", type=typed, metavar=metavar, help=about)
            command = option(command)
        return _set(_allow_import(_encoding(command)))

    return decorate
