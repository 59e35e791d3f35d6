"""Works out a table's separator, header and columns from its first rows."""

import reprlib
from collections.abc import Callable
from dataclasses import astuple, dataclass
from itertools import islice, takewhile

from tfrecords_tools.captions.columns import (
    Columns,
    ambiguity,
    find_columns,
    named_columns,
    plain,
    usual_columns,
)
from tfrecords_tools.captions.names import SPLIT_NAMES
from tfrecords_tools.captions.rows import Row, names_photo, split_rows
from tfrecords_tools.errors import InputError, some_of

SEPARATORS = "\t|;,"
SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Layout:
    """Where a table keeps what. Columns are indices into a row's cells."""

    separator: str
    first_line: int
    names: list[str]  # The header's, or else "1", "2" and so on.
    image: int
    captions: list[int]
    split: int | None
    style: int | None


def find_layout(text: str, columns: Columns) -> Layout:
    """Goes by the header's names, and by what the cells hold where the names do not say."""
    samples = {mark: list(islice(split_rows(text, mark), SAMPLE_ROWS)) for mark in SEPARATORS}
    separator = max(samples, key=lambda mark: _fit(samples[mark], columns))
    header, body = _header_and_body(samples[separator], columns)
    names = _column_names(header, body)
    image, captions, split, style = (
        find_columns(role, names, columns) for role in ("image", "caption", "split", "style")
    )

    def holding(test: Callable[[str], bool]) -> list[int]:
        free = (index for index in range(len(names)) if index not in image + captions + split + style)
        return [index for index in free if _mostly(test, body, index)]

    image = image or holding(names_photo) or holding(_is_identifier)
    if not captions and not split and not header:
        split = holding(_is_split)
    captions = captions or holding(_is_prose) or holding(_has_letters)
    split = split or holding(_is_split)
    for role, found in (("image", image), ("caption", captions)):
        if not found:
            there = some_of(map(reprlib.repr, (header or samples[separator][0]).cells), 10)
            raise InputError(
                f"looked for a column of photo names and one of captions, but found no {role} in: {there}.\n"
                "Separate columns by comma, semicolon, tab or pipe; name them with --image-column and "
                "--caption-column."
            )
        if len(found) > 1 and found != find_columns(role, names, columns):
            raise ambiguity(role, [names[index] for index in found])
    if len(split) > 1:
        raise ambiguity("split", [names[index] for index in split])
    first_line = header.line + 1 if header else body[0].line
    return Layout(
        separator, first_line, names, image[0], captions, min(split, default=None), min(style, default=None)
    )


def _fit(rows: list[Row], columns: Columns) -> tuple[bool, int, int]:
    """How well a separator explains the rows: it frees a header, or else photo names, from their lines."""
    divided = [row for row in rows if len(row.cells) > 1]
    has_header = any(_known_names(row, columns) > 1 for row in _above_photos(divided))
    freed = sum(
        any(names_photo(cell) and set(cell).isdisjoint(SEPARATORS) for cell in row.cells) for row in divided
    )
    return has_header, freed, len(divided)


def _header_and_body(rows: list[Row], columns: Columns) -> tuple[Row | None, list[Row]]:
    """Passes over any title. A header with no known name is the row just above the first photo."""
    rows = [row for row in rows if len(row.cells) > 1]
    above = _above_photos(rows)
    header = max(reversed(above), key=lambda row: _known_names(row, columns), default=None)
    if header and _known_names(header, columns) > 1:
        return header, rows[rows.index(header) + 1 :]
    if len(above) == len(rows):  # The photos go by ids, or by names without an extension.
        above = list(takewhile(lambda row: not any(map(_is_identifier, row.cells)), rows))
    body = rows[len(above) :]
    if above and body and _filled(above[-1]) >= max(2, _usual_width(body)):
        return above[-1], body
    if above and not body:
        return above[0], above[1:]
    return None, body


def _column_names(header: Row | None, body: list[Row]) -> list[str]:
    if header:
        return [cell.strip() or str(number) for number, cell in enumerate(header.cells, 1)]
    return [str(number) for number in range(1, _usual_width(body) + 1)]


def _above_photos(rows: list[Row]) -> list[Row]:
    return list(takewhile(lambda row: not any(map(names_photo, row.cells)), rows))


def _known_names(row: Row, columns: Columns) -> int:
    usual = sum(bool(usual_columns(role, row.cells)) for role in ("image", "caption"))
    return usual + sum(bool(named_columns(name, row.cells)) for name in astuple(columns) if name)


def _filled(row: Row) -> int:
    return max(number for number, cell in enumerate(row.cells, 1) if cell.strip())


def _usual_width(rows: list[Row]) -> int:
    """The lower quartile: a few broken rows are narrower, and many with unquoted commas can be wider."""
    widths = sorted(len(row.cells) for row in rows)
    return widths[len(widths) // 4] if widths else 0


def _mostly(test: Callable[[str], bool], rows: list[Row], index: int) -> bool:
    cells = [cell for row in rows if index < len(row.cells) and (cell := row.cells[index].strip())]
    return 2 * sum(map(test, cells)) > len(cells)


def _is_identifier(cell: str) -> bool:
    return len(cell.split()) == 1 and cell.isascii() and any(map(str.isdigit, cell))


def _is_split(cell: str) -> bool:
    return plain(cell) in SPLIT_NAMES


def _has_letters(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _is_prose(cell: str) -> bool:
    """Several words, or a script that may be written without spaces."""
    return _has_letters(cell) and (" " in cell or not cell.isascii())
