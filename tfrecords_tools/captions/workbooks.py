"""Turns Excel workbooks into records. The library loads only for them."""

import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import islice

from tfrecords_tools.captions.columns import MAX_COLUMNS, Columns
from tfrecords_tools.captions.names import names_photo, split_called
from tfrecords_tools.captions.records import Source
from tfrecords_tools.captions.rows import Row
from tfrecords_tools.captions.tables import SAMPLE_ROWS, known_header, table_records
from tfrecords_tools.captions.text import MAX_FILE_BYTES
from tfrecords_tools.errors import InputError, some_of

ZIP_START = b"PK\x03\x04"
MAX_SHEET_ROWS = 2**20  # Excel's own.
# openpyxl tells of merged cells only by building every cell of the sheet, even the empty ones.
_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)""")


def read_workbook(data: bytes, columns: Columns) -> Source:
    """The one visible sheet that has captions, or several if each is named for a split."""
    sheets = _sheets(data)
    titles = [title for title, rows in sheets.items() if _has_captions(rows[:SAMPLE_ROWS], columns)] or list(sheets)[:1]
    if len(titles) > 1 and not all(map(split_called, titles)):
        raise InputError(f"the sheets {some_of(titles)} all name photos. Hide all but one, or name them for splits.")
    records = []
    for title in titles:
        split = {"split": title} if len(titles) > 1 else {}
        for record in table_records(sheets[title], columns, separator=",", noun=f"{title} row"):
            records.append(record._replace(values={**record.values, **split}))
    return Source("Excel", records)


def _has_captions(rows: list[Row], columns: Columns) -> bool:
    beside_text = [row for row in rows if sum(map(bool, row.cells)) > 1 and any(map(names_photo, row.cells))]
    return 2 * len(beside_text) > len(rows) or bool(known_header(rows, columns))


def _sheets(data: bytes) -> dict[str, list[Row]]:
    from openpyxl.cell.text import Text
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.xml.constants import SHARED_STRINGS
    from openpyxl.xml.functions import iterparse

    class Reader(ExcelReader):
        def read_strings(self) -> None:
            """Leaves every escape in place. Its base undoes some, after which the others cannot be told from text."""
            if part := self.package.find(SHARED_STRINGS):
                for _, node in iterparse(self.archive.open(part.PartName.lstrip("/"))):
                    if node.tag.endswith("}si"):
                        self.shared_strings.append(Text.from_tree(node).content)
                        node.clear()

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                raise InputError("this is a zip archive, but no .xlsx workbook. Unpack it, or save it as .xlsx or CSV.")
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise InputError("the workbook unpacks to over the limit of 1 GiB. Save its captions as CSV.")
        sheets = {}
        with warnings.catch_warnings(action="ignore"):  # about styles and other parts that are not read
            reader = Reader(io.BytesIO(data), read_only=True, data_only=True)
            reader.read()
            parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
            for sheet in reader.wb.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some writers state them wrongly.
                    sheets[sheet.title] = _rows(sheet.values, xml=reader.archive.read(parts[sheet.title]))
        return sheets
    except InputError:
        raise
    except Exception as error:  # The zip and XML parsers raise all sorts.
        raise InputError("the workbook or zip archive is damaged or cut off. Fetch it again.") from error


def _rows(sheet: Iterable[tuple[object, ...]], xml: bytes) -> list[Row]:
    """Rows of one width, as a CSV would have. A sheet leaves out the empty cells at a row's end."""
    from openpyxl.utils.escape import unescape

    rows = [
        Row(number, ["" if value is None else unescape(str(value)) for value in values[:MAX_COLUMNS]])
        for number, values in enumerate(islice(sheet, MAX_SHEET_ROWS), 1)
        if any(values)
    ]
    width = max((len(row.cells) for row in rows[:SAMPLE_ROWS]), default=0)
    rows = [Row(line, cells + [""] * (width - len(cells))) for line, cells in rows]
    _fill_merged(rows, width, xml)
    return rows


def _fill_merged(rows: list[Row], width: int, xml: bytes) -> None:
    """A cell that is merged over several rows belongs to each of them."""
    from openpyxl.utils import column_index_from_string

    lines = [row.line for row in rows]
    for letters, first, last in _MERGED_RANGE.findall(xml):
        column = column_index_from_string(letters.decode()) - 1
        covered = rows[bisect_left(lines, int(first)) : bisect_right(lines, int(last))]
        for row in covered[1:] if column < width else []:
            row.cells[column] = covered[0].cells[column]
