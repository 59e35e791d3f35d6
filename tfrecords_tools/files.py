"""Writing files so that a crash, a full disk or a second writer loses nothing."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from tfrecords_tools.errors import InputError

PathLike = str | os.PathLike
LOCK_NAME = ".lock"
DRAFT_PREFIX = ".draft-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft to write, a file or a folder. It takes the place of `path` only once it is whole."""
    draft = path.with_name(DRAFT_PREFIX + path.name)
    _remove(draft)
    try:
        yield draft
        if draft.is_file():
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        draft.replace(path)
    finally:
        _remove(draft)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Makes `folder` and keeps other commands from writing to it. The lock dies with the process."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK_NAME)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another command is writing to {folder}. Wait, or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()


def visible_entries(folder: Path) -> list[str]:
    return sorted(entry.name for entry in folder.glob("*") if not entry.name.startswith("."))


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
