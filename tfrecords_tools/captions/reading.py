"""Chooses the reader for a caption file."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tfrecords_tools.captions.caption_table import checked_part
from tfrecords_tools.captions.columns import Columns
from tfrecords_tools.captions.entries import CaptionFile, collect
from tfrecords_tools.captions.folders import read_folder
from tfrecords_tools.captions.json_files import looks_like_json, read_json
from tfrecords_tools.captions.parquet import PARQUET_START, read_parquet
from tfrecords_tools.captions.records import Source
from tfrecords_tools.captions.tables import read_table
from tfrecords_tools.captions.text import decode, read_bytes
from tfrecords_tools.captions.workbooks import ZIP_START, read_workbook
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import as_path

logger = logging.getLogger(__name__)

USUAL_COLUMNS = Columns()


def read_captions(
    path: str | os.PathLike[str], columns: Columns = USUAL_COLUMNS, *, keep_empty: bool = False, results: bool = False
) -> CaptionFile:
    """Reads a caption file of any known format, or a folder of photos with their captions.

    A few unusable rows are skipped with one warning; when most are, it is an `InputError`.

    Args:
        path: The file or the folder.
        columns: The columns that are not found by themselves.
        keep_empty: Whether an empty caption is usable.
        results: Whether to read a system's output, where the file has the ground truth too.

    Example:
        ```python
        read_captions("captions.csv").captions[0].text  # "A dog runs."
        ```
    """
    path = as_path(path)
    read_file = partial(_read_file, columns=columns)
    try:
        source = read_folder(path, read_file) if path.is_dir() else read_file(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    source = checked_part(source, path, keep_unchecked=results)
    with _naming(path):
        file = collect(source, columns, keep_empty=keep_empty, results=results)
    if file.skipped:
        logger.warning("%s: skipped %d (%s)", path, len(file.skipped), some_of(file.skipped))
    if file.rejected:
        logger.warning("%s: left out %d captions that are rejected, canned or cancelled.", path, len(file.rejected))
    return file


def _read_file(path: Path, columns: Columns) -> Source:
    data = read_bytes(path)
    if data.startswith((PARQUET_START, ZIP_START)):
        with _naming(path):
            return read_workbook(data, columns) if data.startswith(ZIP_START) else read_parquet(data)
    text = decode(data, path)
    with _naming(path):
        if not text.strip('\t|;," \n').strip():
            raise InputError("the file is empty. Give it a photo name and a caption on each line.")
        return read_json(text, columns) if looks_like_json(text) else read_table(text, columns)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply. Check that this is a caption file.") from error
