"""Writing files, on any file system, so that a crash, a full disk or a second writer loses nothing."""

import atexit
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, cast

import filelock

from tfrecords_tools.errors import InputError, some_of

if TYPE_CHECKING:
    from tfrecords_tools.remote import GFilePath

PathLike = str | os.PathLike
LOCK_NAME = ".lock"
DRAFT_PREFIX = ".draft-"
DRAFT_PATTERN = DRAFT_PREFIX + "[0-9a-f]" * 16 + "*"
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


def is_local(path: object) -> bool:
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


def check_outputs(
    outputs: Iterable[PathLike | None], *, inputs: Iterable[PathLike | None] = (), overwrite: bool = False
) -> None:
    """The rule for every file that a user names: it is replaced only with `overwrite`, and an input never.

    Call it before the work. None stands for a file that was not asked for.

    Args:
        outputs: The local files that are to be written.
        inputs: What the work reads. A folder stands for every file in it. They are gone through only if an
            output exists, so a generator may be slow.
        overwrite: Whether an output may replace a file that is not an input.
    """
    named: dict[str, Path] = {}
    for path in map(Path, filter(None, outputs)):
        _check_place(path)
        name = os.path.realpath(path).casefold()  # many file systems ignore case
        if name in named:
            raise InputError(f"{named[name]} and {path} name one file. Give each output a name of its own.")
        named[name] = path

    present = [path for path in named.values() if os.path.lexists(path)]
    if at_risk := {_identity(path): path for path in present if path.exists()}:
        for file in _files_in(inputs):
            if output := at_risk.get(_identity(file)):
                raise InputError(f"Writing {output} would replace an input, {file}. Choose another name.")
    if present and not overwrite:
        raise InputError(f"{some_of(present)} would be replaced. Choose another name, or add --overwrite.")


def _check_place(path: Path) -> None:
    if (path.exists() and not path.is_file()) or path.parent == Path("/dev"):
        raise InputError(f"Cannot write {path}, which is a folder, a pipe or a device. Name a file.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}, since there is no folder {path.parent}. Make it first.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}, since {path.parent} is read-only. Choose another folder.")


def _identity(file: Path) -> tuple[int, int]:
    """The same through any link, and under any spelling."""
    status = file.stat()
    return status.st_dev, status.st_ino


def _files_in(places: Iterable[PathLike | None]) -> Iterator[Path]:
    names = [os.fspath(place) for place in places if place]
    for place in (as_path(name) for name in names if name.startswith("file://") or not URL.fullmatch(name)):
        yield from filter(os.path.isfile, place.rglob("*") if place.is_dir() else [place])


@contextmanager
def replacing(path: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """Yields a local draft to write, which no other writer shares. It takes the place of `path` once it is whole.

    Where `path` is local, the draft can be a folder.
    """
    draft = path.with_name(DRAFT_PREFIX + secrets.token_hex(8) + path.suffix)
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
        if not overwrite:
            check_outputs([path])  # another writer may have been quicker
        draft.replace(path)
    finally:
        remove(draft)


def write_text(path: Path, text: str, *, overwrite: bool = True) -> None:
    with replacing(path, overwrite=overwrite) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Makes `folder`, and keeps other commands from writing to it. A local lock dies with the process."""
    folder.mkdir(parents=True, exist_ok=True)
    if not is_local(folder):
        from tfrecords_tools.lease import leased

        with leased(folder):
            yield
        return
    lock = filelock.FileLock(folder / LOCK_NAME)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another command is writing to {folder}. Wait, or choose another --out.") from None
    try:
        yield
        for draft in list(folder.rglob(DRAFT_PATTERN)):  # what killed writers left
            remove(draft)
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
        cast("GFilePath", path).rmtree()
