"""Turns CSV and its kin into records: finds the separator, skips a title, and names the cells."""

import logging
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice, takewhile

from tfrecords_tools.captions.columns import Columns, is_known, usual_rank
from tfrecords_tools.captions.exporters import CHAT_COLUMNS, with_chat_answer
from tfrecords_tools.captions.names import CAPTION_NUMBER, PHOTO_SUFFIXES, is_identifier, names_photo
from tfrecords_tools.captions.records import Record, Source, parse_cell
from tfrecords_tools.captions.rows import Row, split_rows
from tfrecords_tools.errors import some_of

logger = logging.getLogger(__name__)

FORMATS = {"\t": "TSV", "|": "pipe table", ";": "semicolon table", ",": "CSV"}
SAMPLE_ROWS = 200
NO_PHOTO = -1  # in place of a column
# A name, a space, perhaps a colon or a dash, and the caption. A name with no extension is one word with a digit.
_AFTER_NAME = r'"?(?::| +[-–—:=](?= ))?[^\S\t]++(?![\t|;,])(.+)'
_EXTENSION = "|".join(map(re.escape, PHOTO_SUFFIXES))
_PHOTO_AND_CAPTION = re.compile(rf'"?([^\t]+?(?:{_EXTENSION})(?:#\w+)*){_AFTER_NAME}', re.IGNORECASE)
_ID_AND_CAPTION = re.compile(rf"((?=[^\s\d]*\d)[\w#./-]+){_AFTER_NAME}")
# What no header holds: a folder or an extension; and four words, three in lower case, or a full stop.
_PATH = re.compile(r"\w[/\\]\w|://|\w\.\w+$")
_SENTENCE = re.compile(r"(\S+ ){3}\S|[a-z]+ \S+ \S|An? |\S+ .+\.$|.+。")


def read_table(text: str, columns: Columns) -> Source:
    samples = {mark: list(islice(split_rows(text, mark), SAMPLE_ROWS)) for mark in FORMATS}
    fits = {mark: _fit(rows, columns) for mark, rows in samples.items()}
    separator = max(fits, key=fits.__getitem__)
    has_header, freed, _ = fits[separator]
    lines = ["\t".join(row.cells) for row in samples["\t"]]
    if not has_header and _matches(_PHOTO_AND_CAPTION, lines) > freed:
        return _read_spaced(text, _PHOTO_AND_CAPTION, columns)
    with_ids = sum(len(row.cells) > 1 and any(map(is_identifier, row.cells)) for row in samples[separator])
    if not has_header and not freed and _matches(_ID_AND_CAPTION, lines) > max(with_ids, len(lines) / 2):
        return _read_spaced(text, _ID_AND_CAPTION, columns)
    is_numbered = any(CAPTION_NUMBER.search(row.cells[0].strip()) for row in samples[separator][:1])
    records = table_records(split_rows(text, separator), columns, separator=separator)
    return Source("Flickr tokens" if is_numbered else FORMATS[separator], records)


def _fit(rows: list[Row], columns: Columns) -> tuple[bool, int, int]:
    """How well a separator explains the rows: it frees a header, or else photo names, from their lines."""
    divided = [row for row in rows if len(row.cells) > 1]
    freed = sum(any(names_photo(cell) and not re.search(r"[\t|;]|,\S", cell) for cell in row.cells) for row in divided)
    return known_header(divided, columns) is not None, freed, len(divided)


def _matches(pattern: re.Pattern[str], lines: list[str]) -> int:
    return sum(1 for line in lines if pattern.match(line.strip()))


def _read_spaced(text: str, pattern: re.Pattern[str], columns: Columns) -> Source:
    rows = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if match := pattern.match(line.replace("\t", " ")):
            is_quoted = match[2].count('"') == 2 and match[2][0] == match[2][-1] == '"'
            rows.append(Row(number, [match[1], match[2][1:-1] if is_quoted else match[2]]))
        elif line:
            rows.append(Row(number, [line]))
    return Source("names and captions", table_records(rows, columns, separator=" "))


def table_records(rows: Iterable[Row], columns: Columns, *, separator: str, noun: str = "line") -> list[Record]:
    rows = (row for row in rows if "".join(row.cells).strip(" -:"))  # Not Markdown's rule.
    sample = list(islice(rows, SAMPLE_ROWS))
    header, start = _header_and_start(sample, columns)
    names = _column_names(header, sample[start:])
    heading = [cell.strip() for cell in header.cells] if header else None
    starts_with_name = len(names) == 2 and usual_rank("image", names[0]) is not None
    photo_column = 0 if starts_with_name else _photo_column(sample[start:])
    may_hold_chats = not set(names).isdisjoint(CHAT_COLUMNS)
    records = []
    for line, cells in chain(sample[start:], rows):
        if heading and cells[0].strip() == heading[0] and [cell.strip() for cell in cells] == heading:
            continue  # Files that were joined end to end repeat their header.
        overflow = ""
        if len(cells) > len(names):
            cells, overflow = _fitted(cells, names, photo_column, separator)
        values = dict(zip(names, map(parse_cell, cells), strict=False))
        records.append(
            Record(f"{noun} {line}", with_chat_answer(values) if may_hold_chats else values, overflow=overflow)
        )
    return records


def _fitted(cells: list[str], names: list[str], photo_column: int, separator: str) -> tuple[list[str], str]:
    """Gives surplus cells to a photo's name, as in `Paris, 2019.jpg`, and then to the last column."""
    end = _photo_index(cells)
    # After another column, only a space tells whose separator it is.
    if photo_column in (0, end - _commas_in_name(cells)) and 0 < end - photo_column <= len(cells) - len(names):
        cells = [*cells[:photo_column], separator.join(cells[photo_column : end + 1]), *cells[end + 1 :]]
    if not any(map(str.strip, cells[len(names) :])):
        return cells, ""
    last = len(names) - 1
    return [*cells[:last], separator.join(cells[last:]).rstrip(separator)], names[last]


def _photo_index(cells: list[str]) -> int:
    return next((index for index, cell in enumerate(cells) if names_photo(cell)), NO_PHOTO)


def _commas_in_name(cells: list[str]) -> int:
    """In `Paris, 2019.jpg,A tower`, only the comma inside the name has a space after it."""
    end = _photo_index(cells)
    spaced = len(list(takewhile(lambda cell: cell.startswith(" "), cells[end:0:-1]))) if end > 0 else 0
    if end == len(cells) - 1 and spaced == end or cells[end - spaced].isdecimal():
        return 0
    return 0 if any(cell.startswith(" ") for cell in cells[end + 1 : end + 2]) else spaced


def _photo_column(body: list[Row]) -> int:
    """Where the photos' names start, if any row has one. Unquoted separators only push a name to the right."""
    starts = (_photo_index(row.cells) - _commas_in_name(row.cells) for row in body)
    return min((start for start in starts if start != NO_PHOTO), default=NO_PHOTO)


def known_header(rows: Sequence[Row], columns: Columns) -> Row | None:
    """The row above the photos with the most known names, if it has two."""
    above = list(takewhile(lambda row: not any(map(names_photo, row.cells)), rows))
    header = max(reversed(above), key=lambda row: _known_names(row, columns), default=None)
    return header if header and _known_names(header, columns) > 1 else None


def _known_names(row: Row, columns: Columns) -> int:
    return len({cell for cell in row.cells if len(cell) < 100 and is_known(cell, columns)})


def _header_and_start(rows: list[Row], columns: Columns) -> tuple[Row | None, int]:
    """The header, if any, and the index of the first row of data. A header of unknown names is just above that."""
    if header := known_header(rows, columns):
        return header, rows.index(header) + 1
    divided = [row for row in rows if len(row.cells) > 1]
    if not divided:
        return None, 0
    photo_column = _photo_column(divided)
    is_data = (_is_data(row, photo_column, columns) for row in rows)
    start = next((index for index, found in enumerate(is_data) if found), rows.index(divided[0]) + 1)
    above = [row for row in rows[:start] if _filled(row) >= max(2, _usual_width(rows[start:]))]
    if len(above) > 1 and not any(
        " " in row.cells[max(photo_column, 0)].strip() or _known_names(row, columns) for row in above
    ):
        return None, rows.index(above[0])  # Names with no extension: a title and a header would not both look so.
    if len(above) > 1:
        logger.warning("Taking line %s for a title.", some_of(row.line for row in above[:-1]))
    return (above[-1] if above else None), start


def _is_data(row: Row, photo_column: int, columns: Columns) -> bool:
    """Tells a row of data from a title or a header, even where its photo's name has no extension."""
    if any(map(names_photo, row.cells + row.cells[0].split()[:1])):
        return True
    if sum(1 for cell in row.cells if cell.strip()) < 2 or _known_names(row, columns):
        return False
    names = row.cells if photo_column == NO_PHOTO else row.cells[photo_column : photo_column + 1]
    if any(is_identifier(name) or _PATH.search(name.strip()) for name in names):
        return True
    return any(len(name.split()) == 1 for name in names) and any(_SENTENCE.match(cell.strip()) for cell in row.cells)


def _column_names(header: Row | None, body: list[Row]) -> list[str]:
    if not header:
        return [str(number) for number in range(1, _usual_width(body) + 1)]
    # A spreadsheet spills a caption's unquoted ", and so on" into nameless columns, which are no real ones.
    width = _filled(header)
    nameless = [cell for row in body for cell in row.cells[width : width + 1] if cell.strip()]
    if 2 * sum(not cell.startswith(" ") for cell in nameless) > len(nameless):
        width = len(header.cells)
    names: dict[str, None] = {}
    for number, cell in enumerate(map(str.strip, header.cells[:width]), 1):
        names[f"{cell} {number}".strip() if not cell or cell in names else cell] = None
    return list(names)


def _filled(row: Row) -> int:
    return max((number for number, cell in enumerate(row.cells, 1) if cell.strip()), default=0)


def _usual_width(rows: list[Row]) -> int:
    """The lower quartile: a few broken rows are narrower, and many with unquoted commas can be wider."""
    widths = sorted(len(row.cells) - _commas_in_name(row.cells) for row in rows if len(row.cells) > 1)
    return widths[len(widths) // 4] if widths else 1
