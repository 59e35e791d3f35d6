"""Turns Parquet files and Excel workbooks into records. Each library loads only for its own format."""

import io
import warnings
import zipfile
from collections.abc import Iterable
from itertools import islice

from tfrecords_tools.captions.columns import MAX_COLUMNS, Columns
from tfrecords_tools.captions.exporters import flatten
from tfrecords_tools.captions.names import names_photo, split_called
from tfrecords_tools.captions.records import Source, items_in
from tfrecords_tools.captions.rows import Row
from tfrecords_tools.captions.tables import SAMPLE_ROWS, known_header, table_records
from tfrecords_tools.captions.text import MAX_FILE_BYTES
from tfrecords_tools.errors import InputError, some_of

PARQUET_START, ZIP_START = b"PAR1\x15", b"PK\x03\x04"
MAX_PARQUET_ROWS = 10_000_000
MAX_SHEET_ROWS = 2**20  # Excel's own.


def read_parquet(data: bytes) -> Source:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        if file.metadata.num_rows > MAX_PARQUET_ROWS:
            raise InputError(f"the table is over the limit of {MAX_PARQUET_ROWS:,} rows. Save a part of it.")
        binary = [c.path for c in file.schema if c.physical_type == "BYTE_ARRAY" and c.logical_type.type == "NONE"]
        wanted = [column.path for column in file.schema if column.path not in binary]
        rows, size = [], 0
        for batch in file.iter_batches(batch_size=256, columns=wanted):
            if (size := size + batch.nbytes) > MAX_FILE_BYTES:
                raise InputError("the table unpacks to over the limit of 1 GiB. Save only its names and captions.")
            rows += batch.to_pylist()
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError("the Parquet file is damaged or cut off. Fetch it again.") from error
    # Hugging Face stores a photo as {"bytes": ..., "path": ...}, often with no path.
    stored = [path.partition(".")[0] for path in binary if path.endswith(".bytes")]
    has_names = any(names_photo(str(item)) for row in rows[:SAMPLE_ROWS] for item in items_in(list(row.values())))
    if stored and not has_names:
        raise InputError(
            f"the Parquet file holds the photos themselves (column {stored[0]}), and no names for them.\n"
            "Save the photos as files, with a metadata.csv of file_name and caption."
        )
    return Source("Parquet", flatten((f"row {number}", row) for number, row in enumerate(rows, 1)))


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
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                raise InputError("this is a zip archive, but no .xlsx workbook. Unpack it, or save it as .xlsx or CSV.")
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise InputError("the workbook unpacks to over the limit of 1 GiB. Save its captions as CSV.")
        sheets = {}
        with warnings.catch_warnings(action="ignore"):  # about styles and other parts that are not read
            for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some writers state them wrongly.
                    sheets[sheet.title] = _rows(sheet.values)
        return sheets
    except InputError:
        raise
    except Exception as error:  # The zip and XML parsers raise all sorts.
        raise InputError("the workbook or zip archive is damaged or cut off. Fetch it again.") from error


def _rows(sheet: Iterable[tuple[object, ...]]) -> list[Row]:
    """Rows of one width, as a CSV would have. A sheet leaves out the empty cells at a row's end."""
    from openpyxl.utils.escape import unescape

    rows = [
        Row(number, ["" if value is None else unescape(str(value)) for value in values[:MAX_COLUMNS]])
        for number, values in enumerate(islice(sheet, MAX_SHEET_ROWS), 1)
        if any(values)
    ]
    width = max((len(row.cells) for row in rows[:SAMPLE_ROWS]), default=0)
    return [Row(line, cells + [""] * (width - len(cells))) for line, cells in rows]
