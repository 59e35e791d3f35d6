"""The table that `vscap caption --csv` grows and people correct. It is the only record of what is checked."""

import csv
import logging
import math
import os
import re
import shutil
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tfrecords_tools.captions.columns import plain
from tfrecords_tools.captions.records import Source
from tfrecords_tools.captions.text import read_text
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import replacing

logger = logging.getLogger(__name__)

COLUMNS = ("image", "caption", "confidence", "keywords", "checked", "stamp")
SEPARATORS = ",;\t|"
HEADER_WITHIN = 20  # lines, since a title may stand above it
NOT_CHECKED = ("", "no", "n", "false", "0", "nein", "falsch", "non", "faux", "falso")  # spreadsheets translate FALSE
# A spreadsheet would run these as formulas, so the file has an apostrophe before them.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class TableRow(NamedTuple):
    """A row's cells, as the text that they stand for."""

    image: str
    caption: str = ""
    confidence: str = ""
    keywords: str = ""
    checked: str = ""
    stamp: str = ""  # "SETUP-CHECKSUM": what wrote the row, and what it wrote
    cells: tuple[str, ...] = ()  # all of the row as it was read, which keeps the user's own columns

    def stamped(self, setup: str) -> "TableRow":
        return self._replace(stamp=f"{setup}-{self._checksum()}")

    @property
    def setup(self) -> str:
        """Stands for the model and options that wrote the row, and for its photo's size."""
        return self.stamp.strip().partition("-")[0]

    @property
    def is_checked(self) -> bool:
        """Whether a person has accepted the row, changed it, or typed it in."""
        if self.checked.strip().lower() not in NOT_CHECKED:
            return True
        if self.setup:
            return not self.stamp.strip().endswith(self._checksum())
        return bool(self.caption.strip()) and not self.confidence.strip()

    @property
    def certainty(self) -> float:
        """The confidence as a number, or 1 where there is none."""
        try:
            number = float(self.confidence.replace(",", ".").rstrip("% "))
        except ValueError:
            return 1.0
        if math.isnan(number):  # which would spoil any sorting
            return 1.0
        return number / 100 if "%" in self.confidence else number

    def _checksum(self) -> str:
        words = [*self.caption.split(), "|", *self.keywords.split()]
        return f"{zlib.crc32(' '.join(words).encode()):08x}"


class TableChanged(InputError):
    """Another program saved the table after it was read."""


class CaptionTable:
    """One reading of the file. Writing keeps its title, its separator and the order of its columns.

    Args:
        path: The file.
        fresh: Whether to start with no rows, whatever the file holds.
    """

    def __init__(self, path: Path, *, fresh: bool = False) -> None:
        self.path = Path(os.path.realpath(path))  # so that writing keeps a link
        self.folder = Path(os.path.realpath(path.parent))  # which the photos' names are relative to
        self._version = self._version_on_disk()
        self._text = "" if fresh else read_text(path)
        self._separator, self._above, self._header = self._find_header()
        self.is_ours = bool(self._header)
        names = list(map(plain, self._header))
        self._width = len(names)
        self._header += [column for column in COLUMNS if column not in names]
        self._places = [list(map(plain, self._header)).index(column) for column in COLUMNS]

    @classmethod
    def open(cls, path: Path) -> "CaptionTable":
        """A table that must be there already."""
        if not (table := cls(path)).is_ours:
            raise InputError(
                f"{path} lacks the columns image, caption and confidence. Make a table with `vscap caption --csv`."
            )
        return table

    @property
    def has_changed(self) -> bool:
        return self._version_on_disk() != self._version

    def rows(self) -> Iterator[TableRow]:
        if not self.is_ours:
            return
        reader = csv.reader(self._lines(), delimiter=self._separator, strict=True)
        try:
            for number, cells in enumerate(reader):
                if number <= len(self._above) or not "".join(cells).strip():
                    continue
                if any(cells[self._width :]):
                    raise csv.Error("more cells than columns")
                cells += [""] * (len(self._header) - len(cells))
                yield TableRow._make([*(_as_text(cells[place]) for place in self._places), tuple(cells)])
        except csv.Error as error:
            raise InputError(
                f"{self.path}, line {reader.line_num}: {error}. Fix its quotes, or save the table from a spreadsheet."
            ) from error

    def write(self, rows: Iterable[TableRow]) -> None:
        """Replaces the file in one step, or raises `TableChanged` and leaves it alone."""
        with replacing(self.path) as temporary:
            # The byte-order mark tells a spreadsheet that this is UTF-8.
            with temporary.open("w", encoding="utf-8-sig", newline="") as file:
                writer = csv.writer(file, delimiter=self._separator)
                writer.writerows([*self._above, self._header])
                writer.writerows(map(self._cells, rows))
                file.flush()
                os.fsync(file.fileno())  # now, so that no wait comes between the check and the renaming
            if self.has_changed:
                raise TableChanged(f"Another program has just saved {self.path}. Try again.")
            if self._version:
                shutil.copymode(self.path, temporary)
            written = _version_of(temporary)
        self._version = written

    def _cells(self, row: TableRow) -> list[str]:
        cells = list(row.cells) or [""] * len(self._header)
        for place, text in zip(self._places, row[:-1], strict=True):
            cells[place] = f"'{text}" if _FORMULA.match(text) else text
        return cells

    def _lines(self) -> Iterator[str]:
        return (line[0] for line in re.finditer(r".*\n|.+", self._text))

    def _find_header(self) -> tuple[str, list[list[str]], list[str]]:
        """The separator, the rows above the header, and the header."""
        for separator in SEPARATORS:
            above: list[list[str]] = []
            with suppress(csv.Error):  # another kind of file
                for cells in csv.reader(islice(self._lines(), HEADER_WITHIN), delimiter=separator):
                    if _is_our_header(cells):
                        return separator, above, cells
                    above.append(cells)
        return SEPARATORS[0], [], []

    def _version_on_disk(self) -> tuple[int, ...]:
        return _version_of(self.path) if self.path.exists() else ()


def _version_of(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _is_our_header(cells: Collection[str]) -> bool:
    names = set(map(plain, cells))
    return names >= {"image", "caption"} and not names.isdisjoint({"confidence", "stamp"})


def _as_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def checked_part(source: Source, path: Path, *, keep_unchecked: bool) -> Source:
    """Of such a table, the rows that people have checked, if there are any. Any other source stays as it is."""
    names = {plain(name): name for record in source.records[:1] for name in record.values}
    if not _is_our_header(names) or names.keys().isdisjoint({"checked", "stamp"}):
        return source
    ours = {column: names[column] for column in COLUMNS if column in names}
    records, checked = [], []
    for record in source.records:
        cells = {column: _as_text(str(record.values.get(name) or "")) for column, name in ours.items()}
        row = TableRow._make([*(cells.get(column, "") for column in COLUMNS), ()])
        if row.caption.strip() or keep_unchecked:  # People clear the caption of a photo that they do not want.
            records.append(record._replace(values={**record.values, **{ours[name]: cells[name] for name in ours}}))
            if row.is_checked:
                checked.append(records[-1])
    if keep_unchecked:
        return Source(source.format, records)
    if not checked:
        logger.warning("%s: no row is checked, so the captions are a model's own. See `vscap review`.", path)
    elif left_out := len(source.records) - len(checked):
        logger.warning("%s: using the %d checked rows, and leaving out %d others.", path, len(checked), left_out)
    return Source(source.format, checked or records)
