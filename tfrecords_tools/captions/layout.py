"""Works out a table's separator, header and columns from its first rows."""

import logging
from dataclasses import astuple, dataclass
from itertools import islice, takewhile

from tfrecords_tools.captions.columns import Columns, ambiguity, find_columns, named_columns, usual_columns
from tfrecords_tools.captions.contents import guess_columns, is_identifier, mostly
from tfrecords_tools.captions.rows import Row, names_photo, split_rows
from tfrecords_tools.errors import InputError, some_of

logger = logging.getLogger(__name__)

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
    rows = samples[separator]
    header, body = _header_and_body(rows, columns)
    names = _column_names(header, body)
    found = {role: find_columns(role, names, columns) for role in ("image", "split", "style", "caption")}
    for role in ("image", "split", "caption"):  # Split names must not be taken for captions.
        if not found[role]:
            free = [index for index in range(len(names)) if not any(index in used for used in found.values())]
            found[role] = guess_columns(role, body, free)
            if len(found[role]) > 1:
                raise ambiguity(role, [names[index] for index in found[role]])
            if found[role] and header:
                logger.warning("Taking column %r as the %s; --%s-column chooses.", names[found[role][0]], role, role)
        if not found[role] and role != "split":
            raise _no_column(role, header or rows[0])
    return Layout(
        separator,
        header.line + 1 if header else _first_data_line(rows, body),
        names,
        found["image"][0],
        found["caption"],
        min(found["split"], default=None),
        min(found["style"], default=None),
    )


def _no_column(role: str, row: Row) -> InputError:
    return InputError(
        f"looked for a column of photo names and one of captions, but found no {role} column in "
        f"line {row.line}: {some_of((repr(cell[:60]) for cell in row.cells), 10)}.\n"
        "Separate columns by comma, semicolon, tab or pipe; "
        "name them with --image-column and --caption-column."
    )


def _first_data_line(rows: list[Row], body: list[Row]) -> int:
    """A broken row at the very top is to be reported, not taken for a title."""
    starts_with_photo = (row for row in rows if any(map(names_photo, row.cells[0].split()[:1])))
    return min(body[0].line, next(starts_with_photo, body[0]).line)


def _fit(rows: list[Row], columns: Columns) -> tuple[bool, int, int]:
    """How well a separator explains the rows: it frees a header, or else photo names, from their lines."""
    divided = [row for row in rows if len(row.cells) > 1]
    has_header = any(_known_names(row, columns) > 1 for row in _above_photos(divided))
    freed = sum(any(names_photo(cell) and set(cell).isdisjoint(SEPARATORS) for cell in row.cells) for row in divided)
    return has_header, freed, len(divided)


def _header_and_body(rows: list[Row], columns: Columns) -> tuple[Row | None, list[Row]]:
    """Passes over any title. A header with no known name is the row just above the first photo."""
    rows = [row for row in rows if len(row.cells) > 1]
    above = _above_photos(rows)
    header = max(reversed(above), key=lambda row: _known_names(row, columns), default=None)
    if header and _known_names(header, columns) > 1:
        return header, rows[rows.index(header) + 1 :]
    if len(above) == len(rows):  # The photos go by ids, or by names without an extension.
        above = list(takewhile(lambda row: not any(map(is_identifier, row.cells)), rows))
    body = rows[len(above) :]
    if above and body and _filled(above[-1]) >= max(2, _usual_width(body)):
        return above[-1], body
    if above and not body:
        return above[0], above[1:]
    return None, body


def _column_names(header: Row | None, body: list[Row]) -> list[str]:
    if not header:
        return [str(number) for number in range(1, _usual_width(body) + 1)]
    # A spreadsheet spills a caption's unquoted ", and so on" into nameless columns, which are no real ones.
    width = _filled(header)
    if mostly(lambda cell: not cell.startswith(" "), body, width):
        width = len(header.cells)
    return [cell.strip() or str(number) for number, cell in enumerate(header.cells[:width], 1)]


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
