"""Adds a model's captions to the table, and keeps every row that a person has touched."""

import hashlib
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from keras_vscap.decoding.options import Candidate
from keras_vscap.runtime import model_file
from tfrecords_tools.captions.caption_table import CaptionTable, TableChanged, TableRow
from tfrecords_tools.captions.names import files_under
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike

logger = logging.getLogger(__name__)

LEAST_PAUSE = 1.0  # seconds between two savings
SAVING_SHARE = 0.05  # of the time, since saving rewrites the whole file


def setup_id(models: Sequence[PathLike] | None, precision: str, options: Mapping[str, object]) -> str:
    """Stands for a model with its options. It follows what their files hold, and not where they are."""
    paths = [model_file.locate(model) for model in models or [model_file.SHIPPED["default"]]]
    digest = hashlib.sha256(repr((precision, sorted(options.items()))).encode())
    for path in paths:
        for file in files_under(path) if path.is_dir() else [path]:
            digest.update(os.fsencode(file.relative_to(path)))
            with file.open("rb") as stream:
                while block := stream.read(2**20):
                    digest.update(block)
    return f"m{digest.hexdigest()[:10]}"  # the letter keeps a spreadsheet from seeing a number


class GrowingTable:
    """Holds only the rows that are not saved yet. Each saving reads the file again, so others may edit it meanwhile.

    Args:
        path: The table, which need not exist.
        setup: The `setup_id` of the new rows.
        overwrite: Whether to write this setup's unchecked rows again, and to replace a file that is no such table.
    """

    def __init__(self, path: Path, setup: str, *, overwrite: bool) -> None:
        self._path, self._setup, self._overwrite = path, setup, overwrite
        self._folder = os.path.realpath(path.parent)
        self._real_folder = cache(os.path.realpath)
        self._unsaved: dict[str, TableRow] = {}
        self._next_saving = 0.0

    def sort_out(self, photos: Sequence[Path], on_kept: Callable[[Path, TableRow], object]) -> list[Path]:
        """The photos that need a caption. Each of the others goes to `on_kept` with its row."""
        wanted = {self._place_of(photo): photo for photo in photos}
        total, checked, unstamped = len(wanted), 0, 0
        for row in self._read().rows():
            place, is_checked = self._place(row.image), row.is_checked
            if (photo := wanted.get(place)) and (is_checked or _is_unstamped(row) or self._is_current(row, photo)):
                del wanted[place]
                on_kept(photo, row)
                checked += is_checked
                unstamped += _is_unstamped(row) and not is_checked
        if kept := total - len(wanted):
            logger.info(
                "%s: keeping %d rows (%d checked); %d photos to caption.", self._path, kept, checked, len(wanted)
            )
        if unstamped:
            logger.warning("%d rows have no stamp, so they may hold edits. Delete them to get new ones.", unstamped)
        return list(wanted.values())

    def add(self, photo: Path, caption: Candidate) -> None:
        confidence = "" if caption.confidence is None else f"{caption.confidence:.3f}"
        row = TableRow(self._name_of(photo), caption.text, confidence, ", ".join(caption.keywords))
        self._unsaved[self._place(row.image)] = row.stamped(self._setup_for(photo))
        if time.monotonic() >= self._next_saving:
            self.save()

    def save(self) -> None:
        start = time.monotonic()
        while self._unsaved:
            table = self._read()
            with suppress(TableChanged):
                table.write(self._merged(table))
                self._unsaved.clear()
        end = time.monotonic()
        self._next_saving = end + max(LEAST_PAUSE, (end - start) / SAVING_SHARE)

    def _is_current(self, row: TableRow, photo: Path) -> bool:
        return not self._overwrite and row.setup == self._setup_for(photo)

    def _setup_for(self, photo: Path) -> str:
        """A photo's size shows that it was replaced. Its date would change with every copy of the library."""
        try:
            return f"{self._setup}s{photo.stat().st_size}"
        except OSError:  # which captioning it will report
            return self._setup

    def _read(self) -> CaptionTable:
        is_new = not self._path.exists() or not self._path.stat().st_size
        table = CaptionTable(self._path, fresh=is_new)
        if not (table.is_ours or is_new or self._overwrite):
            raise InputError(
                f"{self._path} lacks the columns image, caption and confidence, so it cannot be added to.\n"
                "Choose another name, or add --overwrite to replace it and lose all that it holds."
            )
        return table

    def _merged(self, table: CaptionTable) -> Iterator[TableRow]:
        listed = set()
        for row in table.rows():
            place = self._place(row.image)
            if new := self._unsaved.get(place):
                listed.add(place)
                if not row.is_checked and not _is_unstamped(row):
                    row = new._replace(image=row.image, checked=row.checked, cells=row.cells)
            yield row
        yield from (row for place, row in self._unsaved.items() if place not in listed)

    def _name_of(self, photo: Path) -> str:
        """Relative to the table where it lies below it, so that the two can move together."""
        whole = Path(os.path.abspath(photo))  # noqa: PTH100, since `resolve` would lose the names of links
        is_below = not photo.is_absolute() and whole.is_relative_to(self._folder)
        return _as_utf8((whole.relative_to(self._folder) if is_below else whole).as_posix())

    def _place(self, name: str) -> str:
        """The same for every spelling of a row's photo. It avoids pathlib, which is slow for a large library."""
        folder, slash, file = name.rpartition("/")
        return f"{self._real_folder(os.path.join(self._folder, folder + slash))}/{file}"  # noqa: PTH118

    def _place_of(self, photo: Path) -> str:
        folder, slash, file = _as_utf8(photo.as_posix()).rpartition("/")
        return f"{self._real_folder(folder + slash)}/{file}"


def _is_unstamped(row: TableRow) -> bool:
    """Nothing tells whether a person has changed such a caption."""
    return not row.setup and bool(row.caption.strip())


def _as_utf8(name: str) -> str:
    """A file's name can hold bytes that no text can."""
    return name.encode(errors="replace").decode()
