"""Splits a table into rows and cells.

The csv module does not serve here: many caption files are written with no quoting at all, and it would
drop the quotes from `"Stop" sign`, or let one unclosed quote swallow the rows after it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tfrecords_tools.captions.names import names_photo
from tfrecords_tools.errors import InputError

MAX_LINE_CHARACTERS = 1_000_000


class Row(NamedTuple):
    line: int
    cells: list[str]


def split_rows(text: str, separator: str) -> Iterator[Row]:
    """The rows that are not empty. Quotes are syntax only where they enclose a whole cell."""
    start, number = 0, 1
    while start < len(text):
        end = _line_end(text, start)
        if end - start > MAX_LINE_CHARACTERS:
            raise InputError(
                f"line {number} is over the limit of {MAX_LINE_CHARACTERS:,} characters. "
                "Check that this is a caption file."
            )
        line = text[start:end]
        if '"' in line:
            cells, end = _split_quoted(text, start, separator)
        else:
            cells = line.split(separator)
        if any(map(str.strip, cells)):
            yield Row(number, cells)
        number += 1 + text.count("\n", start, end)
        start = end + 1


def _line_end(text: str, start: int) -> int:
    end = text.find("\n", start)
    return end if end >= 0 else len(text)


def _split_quoted(text: str, start: int, separator: str) -> tuple[list[str], int]:
    """The cells of the row that begins at `start`, and where it ends."""
    stop = re.escape(separator) + "\n"
    quoted_cell = re.compile(f' *+"((?:[^"]++|"")*+)" *(?![^{stop}])')
    bare_cell = re.compile(f"[^{stop}]*")
    cells = []
    while True:
        match = quoted_cell.match(text, start)
        if match and not _swallows_rows(match[1], separator):
            cells.append(match[1].replace('""', '"'))
        else:
            match = bare_cell.match(text, start)
            assert match
            cells.append(match[0])
        if not text.startswith(separator, match.end()):
            return cells, match.end()
        start = match.end() + 1


def _swallows_rows(cell: str, separator: str) -> bool:
    """Whether the quotes are two stray ones in different rows, not a pair around a line break."""
    if "\n" not in cell:
        return False
    parts = (line.split(separator) for line in cell.split("\n"))
    return any(len(cells) > 1 and any(map(names_photo, cells)) for cells in parts)
