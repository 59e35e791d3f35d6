"""How photos and splits are named."""

import logging
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from tfrecords_tools.files import is_local

logger = logging.getLogger(__name__)

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp"),
    *(".tif", ".tiff", ".avif", ".heic", ".heif", ".hif"),
)
# Cameras' RAW formats, and JPEG XL.
UNREAD_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".gpr", ".iiq", ".kdc", ".mef", ".mos", ".mrw"),
    *(".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f", ".jxl"),
)
# Where NAS boxes and operating systems keep thumbnails, snapshots and deleted files.
SYSTEM_FOLDERS = {
    *("@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "@__thumb", "@transcode", "~snapshot"),
    *("$recycle.bin", "recycler", "system volume information", "__macosx", "network trash folder", "lost+found"),
}
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training", "restval"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "eval"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_FOLDER_ENDING = re.compile(r"[-_ ]?(\d+|set|data|images)$")  # val2017, test_set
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


def folder_splits(paths: Sequence[Sequence[str]]) -> list[str | None]:
    """The split that each path's folders are named for. The outermost decides, since test/train/ holds trains.

    As for Hugging Face, one word of a name is enough (my_test). Here that counts only where most paths then have a
    split, and not all the same one, so that "test tubes" among other subjects is none.
    """

    def splits(*, any_word: bool) -> list[str | None]:
        return [next(filter(None, (_folder_split(name, any_word) for name in path)), None) for path in paths]

    loose = splits(any_word=True)
    is_layout = 2 * loose.count(None) < len(loose) and len(set(loose)) > 1
    return loose if is_layout else splits(any_word=False)


@lru_cache(maxsize=256)
def _folder_split(name: str, any_word: bool) -> str | None:
    words = re.split(r"[-_. \d]+", _FOLDER_ENDING.sub("", loose_name(name)).strip(" ."))
    splits = {"test" if word in ("eval", "evaluation") else split_called(word) for word in words} - {None}
    return splits.pop() if len(splits) == 1 and (any_word or len(words) == 1) else None


def photos_under(folder: Path) -> list[Path]:
    """The photos among `files_under(folder)`."""
    return [file for file in files_under(folder) if is_photo_name(file.name)]


def report_unreadable(error: OSError) -> None:
    logger.warning("Cannot read %s (%s), so its photos are left out.", error.filename, error.strerror)


def files_under(folder: Path, on_error: Callable[[OSError], object] = report_unreadable) -> list[Path]:
    """The files in a folder and its subfolders, sorted, without hidden files and the system's own folders."""
    visited = set()

    def walk(here: Path) -> Iterator[Path]:
        if (real := os.path.realpath(here)) in visited:  # Links can form a loop.
            return
        visited.add(real)
        try:
            with os.scandir(here) as found:
                entries = sorted((entry.name, _is_folder(entry)) for entry in found if not entry.name.startswith("."))
        except OSError as error:
            on_error(error)
            return
        for name, is_folder in entries:
            if not is_folder:
                yield here / name
            elif name.lower() not in SYSTEM_FOLDERS:
                yield from walk(here / name)

    return list(walk(folder)) if is_local(folder) else []  # A remote folder is never searched.


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # Unlike the entry's own test, `isdir` does not fail on a link that leads to itself.
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112
