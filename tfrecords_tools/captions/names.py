"""How photos and splits are named."""

import os
import posixpath
import re
import unicodedata
from functools import lru_cache
from pathlib import Path

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp"),
    *(".tif", ".tiff", ".avif", ".heic", ".heif", ".hif"),
)
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training", "restval"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "eval"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
CAPTION_NUMBER = re.compile(r"#(?<=\S#)([a-z]+#)?\d+$")  # Token files write "photo.jpg#3" or "photo.jpg#en#3".


def is_photo_name(name: str) -> bool:
    return name.lower().endswith(PHOTO_SUFFIXES)


def names_photo(cell: str) -> bool:
    return is_photo_name(CAPTION_NUMBER.sub("", cell.strip()))


def is_url(cell: str) -> bool:
    return "://" in cell and len(cell.split()) == 1


def is_identifier(cell: str) -> bool:
    return len(cell.split()) == 1 and cell.isascii() and any(map(str.isdigit, cell))


def tidy_name(name: str) -> str:
    """One spelling for a path, however it was typed: forward slashes, and no "./"."""
    name = name.strip().replace("\\", "/")
    return posixpath.normpath(name) if "/" in name and "://" not in name else name


def loose_name(name: str) -> str:
    """A name without the differences that people cannot see or do not mind: case, and Unicode's spellings."""
    return unicodedata.normalize("NFKC", name).casefold()


@lru_cache(maxsize=256)
def split_called(name: str) -> str | None:
    """The split that a word stands for, if any."""
    return SPLIT_NAMES.get(loose_name(name).strip(" ."))


def photos_under(folder: Path) -> list[Path]:
    """The photos in a folder and its subfolders, sorted, without hidden files and folders."""
    return [file for file in files_under(folder) if is_photo_name(file.name)]


def files_under(folder: Path) -> list[Path]:
    found = []
    visited = set()
    for parent, subfolders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        if (real := here.resolve()) in visited:  # Links can form a loop.
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        found += [here / name for name in files if not name.startswith(".")]
    return sorted(found)
