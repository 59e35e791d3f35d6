"""Finds photos, and opens them as a viewer shows them."""

import io
import os
import stat
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import as_path, is_local
from tfrecords_tools.library import Library

Photo: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

MAX_PIXELS = 250_000_000
MAX_SIDE = 65_535  # JPEG's own limit. Resizing takes memory by the side, however thin the photo.
# Pillow knows many more, and hands some of them (EPS) to other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
# Shrinking on the cheap stops at this multiple of the target, where the result is all but the same.
SHORTCUT_MARGIN = 4
_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_TURN_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()


def load_photo(photo: Photo, size: int) -> np.ndarray:
    """The one preprocessing rule: upright, alpha over white, squashed with antialiased bicubic.

    Args:
        photo: A path, encoded bytes, a Pillow image or an array.
        size: The side of the result.

    Returns:
        uint8 [size, size, 3].

    Example:
        ```python
        pixels = load_photo("dog.jpg", 224)
        ```
    """
    return np.array(_open(photo, size))


def open_photo(photo: Photo) -> Image.Image:
    """The photo at full size, upright and in RGB, with any transparency over white."""
    image = _open(photo, size=None).copy()
    image.info.clear()  # Or its orientation tag would turn it a second time.
    return image


def _open(photo: Photo, size: int | None) -> Image.Image:
    """Applies the rule, and turns whatever goes wrong into a message that names the photo."""
    name = os.fspath(photo) if isinstance(photo, str | os.PathLike) else "The photo"
    try:
        if isinstance(photo, str | os.PathLike | bytes):
            with open_bytes(photo) as file:
                return _from_file(file, size)
        image = photo if isinstance(photo, Image.Image) else Image.fromarray(_pixels(np.asarray(photo)))
        _check_size(image)
        return _as_shown(image, size)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} is too large. {error} Scale it down.") from error
    except MemoryError as error:
        raise InputError(f"{name} does not fit in memory. Scale it down.") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{name} is not a photo, or is damaged. Use {some_of(FORMATS, 8)}.") from error
    except Exception as error:  # Decoders raise all sorts for a damaged file.
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
        cause = " ".join(str(error).split())
        raise InputError(f"{name} is cut off or damaged ({cause}). Replace it with a whole copy.") from error


def open_bytes(photo: str | os.PathLike[str] | bytes) -> io.BytesIO | io.BufferedReader:
    if isinstance(photo, bytes):
        return io.BytesIO(photo)
    path = as_path(photo)
    if not is_local(path):
        return io.BytesIO(path.read_bytes())
    mode = path.stat().st_mode
    if stat.S_ISREG(mode):
        return path.open("rb")
    # The shell's pipes, /dev/stdin and <(...), have a writer. A pipe in a folder may never get one.
    if stat.S_ISFIFO(mode) and os.fspath(path).startswith(("/dev/stdin", "/dev/fd/", "/proc/self/fd/")):
        return io.BytesIO(path.read_bytes())
    raise InputError(f"{path} is a folder, a pipe or a device, not a photo. Give a file.")


class _UnguardedJpeg(JpegImageFile):
    """From Pillow 13 on, the JPEG reader itself applies the guard. So it reads the header of a copy of one pixel."""

    fp: BinaryIO

    def _open(self) -> None:
        file, data = self.fp, bytearray(self.fp.read())
        if not data.startswith(b"\xff\xd8"):
            raise SyntaxError("not a JPEG file")
        segment = 2  # each has 0xFF, a marker and its length. More 0xFF may pad it.
        while (marker := data[segment + 1]) not in _JPEG_FRAME_MARKERS:
            segment += 1 if marker == 0xFF else 2 + int.from_bytes(data[segment + 2 : segment + 4])
        height, width = struct.unpack_from(">HH", data, segment + 5)
        struct.pack_into(">HH", data, segment + 5, 1, 1)

        self.fp = io.BytesIO(data)
        super()._open()
        file.seek(self.fp.tell())
        self.fp, self._size = file, (width, height)
        if self.tile[0].extents:  # which Pillow 13 leaves open
            self.tile = [self.tile[0]._replace(extents=(0, 0, width, height))]


def _read_header(file: BinaryIO) -> Image.Image:
    try:
        return Image.open(file, formats=FORMATS)
    except Image.DecompressionBombError:
        # Pillow's guard is the whole process's, and stops short of a 200-megapixel phone. These readers have none.
        for reader in (_UnguardedJpeg, PngImageFile, pillow_heif.HeifImageFile):
            file.seek(0)
            with suppress(SyntaxError):  # another format
                return reader(file)
        raise


def _from_file(file: BinaryIO, size: int | None) -> Image.Image:
    image = _read_header(file)
    _check_size(image)
    draft = None
    if image.format in ("JPEG", "MPO"):
        # A stopped download can be padded with zeros, which the decoder would take for picture.
        if b"\xff\xd9" not in file.read():
            raise EOFError("no end-of-image marker")
        if size:
            draft = image.draft(None, (SHORTCUT_MARGIN * size, SHORTCUT_MARGIN * size))
    return _as_shown(image, size, extent=draft[1] if draft else None)


def _check_size(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
        raise Image.DecompressionBombError(
            f"{image.width:,} × {image.height:,} is over the limit of {MAX_PIXELS:,} pixels, or {MAX_SIDE:,} a side."
        )


def _as_shown(
    image: Image.Image, size: int | None, extent: tuple[float, float, float, float] | None = None
) -> Image.Image:
    """`extent` is where the picture lies in a JPEG draft, whose last row and column are only part picture."""
    image.load()  # First, because loading a TIFF turns it upright and drops its tag.
    turn = _upright_turn(image)
    image = _to_rgb(image)
    if size and min(image.size) >= SHORTCUT_MARGIN * size:
        # Shrinking before turning spares a large photo a second copy.
        image = image.resize((size, size), Image.Resampling.BICUBIC, extent, reducing_gap=SHORTCUT_MARGIN)
    if turn is not None:
        image = image.transpose(turn)
    if not size:
        return image
    # Across and then down, as the served graph does. Left to itself, Pillow chooses the order by shape.
    return image.resize((size, image.height), Image.Resampling.BICUBIC).resize((size, size), Image.Resampling.BICUBIC)


def _upright_turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _TURN_UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError):  # Viewers show a photo whose metadata is damaged.
        return None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _deep_grey_to_8_bits(image)
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        image = _inks_to_rgb(image, profile)
    if image.has_transparency_data:
        overlay = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(overlay, mask=overlay)
    return image if image.mode == "RGB" else image.convert("RGB")


def _deep_grey_to_8_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which leaves a 16-bit photo white."""
    values = np.asarray(image)
    grey = (values >> 8).astype(np.uint8) if image.mode.startswith("I;16") else _pixels(values)
    if "transparency" in image.info:
        grey = np.where(values == image.info["transparency"], np.uint8(255), grey)
    return Image.fromarray(grey)


def _inks_to_rgb(image: Image.Image, profile: bytes) -> Image.Image:
    try:
        screen = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB") or image
    except ImageCms.PyCMSError:  # Viewers ignore a damaged profile too.
        return image


def _pixels(array: np.ndarray) -> np.ndarray:
    """An array as uint8 in a shape that Pillow takes. Its range is inferred from its type and values."""
    shape, channels = array.shape, [(), (1,), (2,), (3,), (4,)]
    if array.dtype.kind not in "buif" or not array.size or len(shape) < 2 or shape[2:] not in channels:
        raise InputError(
            "A photo is a path, bytes, a Pillow image, or numbers shaped [height, width] or "
            f"[height, width, 1 to 4 channels]; got {array.dtype} shaped {list(shape)}."
        )
    if shape[2:] == (1,):
        array = array[..., 0]
    if array.dtype == np.uint8:
        return array
    scale = np.float32(255 / white_level(array))
    return (array * scale).round().clip(0, 255).astype(np.uint8)


def white_level(array: np.ndarray) -> int:
    """The value that stands for white, as the pixels' type and values tell."""
    low, high = float(array.min()), float(array.max())
    if array.dtype.kind == "f":
        # Resizing overshoots a little. Values that reach only 2 or 3 are standardised, not a dark photo.
        if low >= -0.25 and high <= 1.25:
            return 1
        if low >= -64 and 8 <= high <= 320:
            return 255
    elif array.dtype.kind == "b":
        return 1
    elif low >= 0 and high <= 65535:
        return 255 if high <= 255 else 65535
    raise InputError(
        f"The photo's values run from {low:g} to {high:g}, so they look normalised. Give 0..255, or floats in 0..1."
    )


def find_photos(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Files as they are given, and for each folder the photos anywhere in it, sorted."""
    return Library.search(paths).photos
