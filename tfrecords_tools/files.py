"""Writing files, on any file system, so that a crash, a full disk or a second writer loses nothing."""

import atexit
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import filelock

from tfrecords_tools.errors import InputError

PathLike = str | os.PathLike
LOCK_NAME = ".lock"
DRAFT_PREFIX = ".draft-"
URL = re.compile(r"(?P<scheme>[a-zA-Z][a-zA-Z0-9.]+)://[^/]*(?P<path>.*)", re.DOTALL)


def as_path(location: PathLike) -> Path:
    """Use this where `Path` would be given a data set or a run. For scheme://... it gives a look-alike."""
    if not (url := URL.fullmatch(os.fspath(location))):
        return Path(location)
    if url["scheme"] == "file" and url["path"] and url[0].startswith(("file:///", "file://localhost/")):
        return Path(url["path"])
    if url["scheme"] == "file":
        raise InputError(f"{location} names another machine. Write file:///folder, with three slashes.")
    from tfrecords_tools.remote import remote_path

    return cast(Path, remote_path(url["scheme"], url[0]))


def is_local(path: Any) -> bool:
    return isinstance(path, Path)


def local_copy(path: Path) -> Path:
    """For libraries that read only local files. A copy lasts as long as the process."""
    if is_local(path):
        return path
    if not path.is_file():
        raise InputError(f"{path} is not a file. Copy the folder to this machine.")
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    copy = Path(folder.name, path.name)
    copy.write_bytes(path.read_bytes())
    return copy


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a local draft to write. It takes the place of `path` only once it is whole.

    Where `path` is local, the draft can be a folder.
    """
    draft = path.with_name(DRAFT_PREFIX + path.name)
    remove(draft)
    try:
        if is_local(path):
            yield draft
            if draft.is_file():
                with draft.open("rb+") as written:
                    os.fsync(written.fileno())
        else:
            with tempfile.TemporaryDirectory() as folder:
                yield Path(folder, path.name)
                draft.write_bytes(Path(folder, path.name).read_bytes())
        draft.replace(path)
    finally:
        remove(draft)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Makes `folder` and, if it is local, keeps other commands from writing to it. The lock dies with the process."""
    folder.mkdir(parents=True, exist_ok=True)
    if not is_local(folder):  # gfile has no locks, and a marker file would outlive a crash
        yield
        return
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
    names = [entry.name for entry in folder.iterdir()] if folder.is_dir() else []
    return sorted(name for name in names if not name.startswith("."))


def remove(path: Path) -> None:
    """A file or a folder, if it is there."""
    if not path.is_dir():
        path.unlink(missing_ok=True)
    elif is_local(path):
        shutil.rmtree(path)
    else:
        cast(Any, path).rmtree()
