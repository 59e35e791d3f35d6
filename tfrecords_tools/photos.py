"""Finds photos, and opens them as a viewer shows them."""

import io
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from tfrecords_tools.captions.names import photos_under, tidy_name
from tfrecords_tools.errors import InputError, some_of

Photo: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

MAX_PIXELS = 120_000_000
# Pillow knows many more, and hands some of them (EPS) to other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
# Shrinking on the cheap stops at this multiple of the target, where the result is all but the same.
SHORTCUT_MARGIN = 4

pillow_heif.register_heif_opener()


def load_photo(photo: Photo, size: int) -> np.ndarray:
    """The one preprocessing rule: upright, alpha over white, squashed with antialiased bicubic.

    Returns uint8 [size, size, 3].
    """
    image = _open(photo, at_least=SHORTCUT_MARGIN * size)
    return np.array(image.resize((size, size), Image.Resampling.BICUBIC))


def open_photo(photo: Photo) -> Image.Image:
    """The photo at full size, upright and in RGB, with any transparency over white."""
    return _open(photo, at_least=None)


def _open(photo: Photo, at_least: int | None) -> Image.Image:
    name = os.fspath(photo) if isinstance(photo, str | os.PathLike) else "The photo"
    try:
        if isinstance(photo, np.ndarray):
            photo = _from_array(photo)
        if isinstance(photo, Image.Image):
            _check_size(photo, name)
            return _to_rgb(ImageOps.exif_transpose(photo))
        with io.BytesIO(photo) if isinstance(photo, bytes) else Path(photo).open("rb") as file:
            image = Image.open(file, formats=FORMATS)
            _check_size(image, name)
            if at_least:
                image.draft(None, (at_least, at_least))
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return _to_rgb(image)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(name) from error
    except UnidentifiedImageError as error:
        raise InputError(f"{name} is not a photo, or is damaged. Use {some_of(FORMATS, 8)}.") from error
    except Exception as error:  # Decoders raise all sorts for a damaged file.
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
        raise InputError(f"{name} is cut off or damaged ({error}). Replace it with a whole copy.") from error


def _check_size(image: Image.Image, name: str) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise _too_large(name)


def _too_large(name: str) -> InputError:
    return InputError(f"{name} is over the limit of {MAX_PIXELS:,} pixels. Scale it down.")


def _from_array(array: np.ndarray) -> Image.Image:
    return Image.fromarray(array)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def find_photos(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Files as they are given, and for each folder the photos anywhere in it, sorted."""
    return [photo for path in map(Path, paths) for photo in (photos_under(path) if path.is_dir() else [path])]


class PhotoFolder:
    """Finds the photos that a caption file names."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        if not self.folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the folder that holds the photos.")

    def locate(self, name: str) -> Path:
        """The file of this name, or the only one that differs in case, accent encoding or extension."""
        relative = self._inside(name)
        if os.path.isfile(self.folder / relative):  # noqa: PTH113 (Path.is_file raises on an overlong name)
            return self.folder / relative
        matches = self._by_loose_name.get(_loose(relative), [])
        if len(matches) > 1:
            raise InputError(f"{name} could be {some_of(matches)}. Write its name in full.")
        if not matches:
            raise InputError(f"{name} is not in {self.folder}. Check the name and the photo folder.")
        return matches[0]

    def _inside(self, name: str) -> str:
        """Judges the name alone, so that a link which the folder's owner put there still works."""
        path = Path(tidy_name(name))
        for root in (self.folder.absolute(), self.folder.resolve()) if path.is_absolute() else ():
            if path.is_relative_to(root):
                return path.relative_to(root).as_posix()
        if path.is_absolute() or ".." in path.parts:
            raise InputError(f"{name} points outside {self.folder}. Name photos relative to that folder.")
        return path.as_posix()

    @cached_property
    def _by_loose_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for photo in photos_under(self.folder):
            name = _loose(photo.relative_to(self.folder).as_posix())
            index[name].append(photo)
            index[name.rpartition(".")[0]].append(photo)
        return index


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
