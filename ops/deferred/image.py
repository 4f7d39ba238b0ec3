"""The deferred images. Import this late: it loads Pillow.

All of Pillow's code reaches pixels through `image.im`. When that is first read, a deferred image
is computed and takes Pillow's own class, so nothing of ours is left to differ.
"""

from __future__ import annotations

import collections
import functools
import io
import weakref
from collections.abc import Callable
from typing import IO, Any

import numpy as np
from PIL import Image, JpegImagePlugin

from dataflow.core.arrays import Array, read_only
from dataflow.kernels.color.adjust import packed
from dataflow.ops.deferred import steps
from dataflow.ops.deferred.file import SharedFile
from dataflow.ops.deferred.pixels import Pixels
from dataflow.ops.engine.lazy_image import LazyImage

_MODES = {channels: mode for mode, channels in steps.CHANNELS.items()}
# What Pillow's constructor sets, less what is computed on demand. Before Pillow 11, `_im` is `im`.
_BLANK = {k: v for k, v in vars(Image.Image()).items() if k not in ("im", "_im", "info")}
_OURS = ("_pixels", "_file", "_stream", "_was_loaded")

# A dataset that keeps thumbnails must not keep their files. So a shrunken image that is still
# alive after this many others is computed.
_MOST_WAITING = 1024
_waiting: collections.deque[weakref.ref[DeferredImage]] = collections.deque()

# How far a batch is searched for images. It may hold long lists of numbers.
_CONTAINERS = (list, tuple, dict, collections.UserDict)
_DEEPEST, _MOST_WITHOUT_IMAGE = 4, 16


def _recorded(name: str, describe: Callable[..., steps.Call | None]) -> Any:
    """Pillow's method `name`, recorded where `describe` knows its arguments."""
    pillows = getattr(Image.Image, name)

    @functools.wraps(pillows)
    def method(self: DeferredImage, *arguments: Any, **named: Any) -> Any:
        try:
            call = describe(self, *arguments, **named)
        except TypeError:  # The arguments do not fit the method, as Pillow will say.
            call = None
        if call is None or (pixels := self._loaded_pixels()) is None:
            return pillows(self, *arguments, **named)
        return _derive(self, pixels, call)

    return method


class DeferredImage(Image.Image):
    """An RGB or grey image. Until it is read, `info` is that of the header of `_file`."""

    _pixels: Pixels
    _file: SharedFile | None

    def __init__(self, pixels: Pixels, mode: str, size: Any, file: SharedFile | None) -> None:
        vars(self).update(_BLANK, _pixels=pixels, _mode=mode, _size=size, _file=file)

    copy = __copy__ = _recorded("copy", steps.copy)
    convert = _recorded("convert", steps.convert)
    crop = _recorded("crop", steps.crop)
    resize = _recorded("resize", steps.resize)
    transpose = _recorded("transpose", steps.transpose)
    filter = _recorded("filter", steps.blur)

    def load(self) -> Any:
        """Raises what loading would. The pixels are computed when the result is indexed."""
        return self.load() if self._loaded_pixels() is None else _PixelAccess(self)

    def tobytes(self, *arguments: Any, **named: Any) -> bytes:
        if arguments or named or (pixels := self._loaded_pixels()) is None:
            return Image.Image.tobytes(self, *arguments, **named)
        return pixels.array().tobytes()

    def close(self) -> None:
        _hand_over(self, with_pixels=False)
        self.close()

    @property
    def im(self) -> Any:
        _hand_over(self)
        return self.im

    @im.setter
    def im(self, core: Any) -> None:
        _hand_over(self, with_pixels=False)
        self.im = core

    def __getattr__(self, name: str) -> Any:
        if name == "info":
            self.info = {} if self._file is None else self._file.header.info.copy()
            return self.info
        if name == "_im":
            return self.im
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __eq__(self, other: object) -> bool:
        _hand_over(self)
        _hand_over(other)
        return self == other

    def __reduce_ex__(self, protocol: Any) -> Any:
        _hand_over(self)
        return self.__reduce_ex__(protocol)

    def _lazy_image(self) -> LazyImage | None:
        """What an op starts from. None if the image turns out to be left to Pillow."""
        pixels = self._loaded_pixels()
        return None if pixels is None else pixels.lazy()

    def _loaded_pixels(self) -> Pixels | None:
        """Called wherever Pillow would load. None means that the image is Pillow's own by now."""
        return vars(self).get("_pixels")

    def _in_pillow(self, pixels: Pixels, with_pixels: bool) -> Image.Image:
        return _to_pillow(pixels.array(), self.mode) if with_pixels else Image.Image()


class DeferredJpeg(DeferredImage, JpegImagePlugin.JpegImageFile):
    """What `Image.open` gives. It holds the file's bytes, so the file may be closed or changed."""

    _file: SharedFile

    def __init__(self, file: SharedFile, stream: IO[bytes], filename: Any) -> None:
        super().__init__(Pixels(file), _MODES[file.channels], (file.width, file.height), file)
        self.filename, self._stream, self._was_loaded = filename, stream, False

    @property
    def _exclusive_fp(self) -> bool:
        return False

    @_exclusive_fp.setter
    def _exclusive_fp(self, exclusive: bool) -> None:
        """By this, `Image.open` says whether it opened the stream itself."""
        stream = vars(self).pop("_stream", None)
        if exclusive and stream is not None:
            stream.close()

    def draft(self, mode: Any, size: Any) -> Any:
        if self._was_loaded:
            return None
        _become(self, self._file.open_in_pillow())
        return self.draft(mode, size)

    def verify(self) -> None:
        """Pillow checks nothing in a JPEG."""

    def __exit__(self, *exception: object) -> None:
        """No file is open."""

    def __getattr__(self, name: str) -> Any:
        if name in _header_attributes():
            return getattr(self._file.header, name)
        return DeferredImage.__getattr__(self, name)

    def _loaded_pixels(self) -> Pixels | None:
        if not self._file.is_intact():
            _become(self, self._file.open_in_pillow())
            return None
        self._was_loaded = True
        return self._pixels

    def _in_pillow(self, pixels: Pixels, with_pixels: bool) -> Image.Image:
        image = self._file.open_in_pillow()
        if with_pixels and not self._file.is_intact():
            image.load()
            return image
        image.tile, image.readonly, image.fp = [], 0, None
        if with_pixels:
            image.im = _to_pillow(pixels.array(), self.mode).im
        return image


class _PixelAccess:
    """Stands for the result of `load`, which most callers drop.

    Indexing is looked up in slots, so that a loop over pixels soon calls Pillow directly.
    """

    __slots__ = ("__getitem__", "__setitem__", "__weakref__")

    def __init__(self, image: Image.Image) -> None:
        this = weakref.proxy(self)  # A cycle would keep the image until the next collection.

        def call(name: str, *arguments: Any) -> Any:
            _hand_over(image)
            access: Any = image.load()
            this.__getitem__, this.__setitem__ = access.__getitem__, access.__setitem__
            return getattr(access, name)(*arguments)

        self.__getitem__ = functools.partial(call, "__getitem__")
        self.__setitem__ = functools.partial(call, "__setitem__")


def from_array(array: Array, info_from: Image.Image | None) -> Image.Image:
    pixels = array[..., None] if array.ndim == 2 else array
    if (
        pixels.ndim != 3
        or pixels.dtype != np.uint8
        or pixels.shape[2] not in _MODES
        or not array.size
    ):
        plain = Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
        plain.info = {} if info_from is None else info_from.info.copy()
        return plain
    height, width, channels = pixels.shape
    given = Pixels(read_only(pixels)), _MODES[channels], (width, height)
    return DeferredImage(*given, None) if info_from is None else _inheriting(info_from, *given)


def in_rgb(file: SharedFile) -> Image.Image:
    """An intact file's image, as it is after `convert("RGB")`."""
    image = DeferredImage(Pixels(file), _MODES[file.channels], (file.width, file.height), file)
    return image if file.channels == 3 else image.convert("RGB")


def _derive(parent: DeferredImage, pixels: Pixels, call: steps.Call) -> DeferredImage:
    step, mode, size, costly, recolors = call
    pixels = pixels if step is None else pixels.then(step, costly, recolors)
    return _inheriting(parent, pixels, mode, size)


def _inheriting(parent: Image.Image, pixels: Pixels, mode: str, size: Any) -> DeferredImage:
    """An image with the `info` of `parent`, whose header stays unread if it is so far."""
    info = vars(parent).get("info")
    file = vars(parent).get("_file") if info is None else None
    image = DeferredImage(pixels, mode, size, file)
    if info is not None:
        image.info = info.copy()
    if size[0] * size[1] < parent.width * parent.height:
        _waiting.append(weakref.ref(image))
        if len(_waiting) > _MOST_WAITING and (kept := _waiting.popleft()()) is not None:
            _let_file_go(kept)
    return image


def _let_file_go(image: DeferredImage) -> None:
    if (pixels := vars(image).get("_pixels")) is not None:
        pixels.array()
        image.info, image._file = image.info, None


def make_plain(value: Any, depth: int = _DEEPEST) -> bool:
    """Whether `value` is or holds a Pillow image."""
    kind = type(value)
    if kind is DeferredJpeg and not value._was_loaded:
        _become(value, value._file.open_in_pillow())
    if issubclass(kind, Image.Image):
        _hand_over(value)
        return True
    if not (depth and issubclass(kind, _CONTAINERS)):
        return False
    found = False
    for number, part in enumerate(value if issubclass(kind, list | tuple) else value.values()):
        found |= make_plain(part, depth - 1)
        if number >= _MOST_WITHOUT_IMAGE and not found:
            break
    return found


def _hand_over(image: object, with_pixels: bool = True) -> None:
    """Make a deferred image Pillow's own, and loaded. Anything else stays as it is."""
    if isinstance(image, DeferredImage) and (pixels := vars(image).get("_pixels")) is not None:
        _become(image, image._in_pillow(pixels, with_pixels))


def _become(image: Image.Image, plain: Image.Image) -> None:
    """Give `image` the class and the state of `plain`, and keep what was set on it."""
    state = vars(image)
    if "info" not in state and type(plain) is Image.Image:
        plain.info = image.info
    for name, value in vars(plain).items():
        state.setdefault(name, value)
    image.__class__ = type(plain)
    for name in _OURS:
        state.pop(name, None)


def _to_pillow(pixels: Array, mode: str) -> Image.Image:
    image = Image.new(mode, (pixels.shape[1], pixels.shape[0]), None)
    image.frombytes(packed(pixels).data)
    return image


@functools.cache
def _header_attributes() -> frozenset[str]:
    """What this version of Pillow sets on a JPEG as it opens it, beyond what any image has."""
    Image.new("L", (1, 1)).save(file := io.BytesIO(), "JPEG")
    file.seek(0)
    return frozenset(vars(JpegImagePlugin.JpegImageFile(file))) - set(vars(Image.Image()))
