"""Chooses the reader for a caption file."""

import logging
import os

from tfrecords_tools.captions.columns import Columns
from tfrecords_tools.captions.entries import CaptionFile, Source, collect
from tfrecords_tools.captions.json_files import looks_like_json, read_json
from tfrecords_tools.captions.sidecars import read_sidecars
from tfrecords_tools.captions.tables import read_table
from tfrecords_tools.captions.text import read_text
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import as_path

logger = logging.getLogger(__name__)

USUAL_COLUMNS = Columns()
FOLDER_METADATA = ("metadata.jsonl", "metadata.csv")  # Hugging Face's image folders.


def read_captions(
    path: str | os.PathLike[str], columns: Columns = USUAL_COLUMNS, *, keep_empty: bool = False
) -> CaptionFile:
    """Reads a caption file of any known format, or a folder of photos with their captions.

    A few unusable rows are skipped with one warning; when most are, it is an `InputError`.
    An empty caption is unusable unless `keep_empty` is set, as it should be for a system's results.
    """
    path = as_path(path)
    try:
        path = next((path / name for name in FOLDER_METADATA if (path / name).is_file()), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    text = None if path.is_dir() else read_text(path)
    try:
        file = collect(read_sidecars(path) if text is None else _read(text, columns), keep_empty)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if file.skipped:
        logger.warning("%s: skipped %d (%s)", path, len(file.skipped), some_of(file.skipped))
    return file


def _read(text: str, columns: Columns) -> Source:
    if not text.strip('\t|;," \n').strip():
        raise InputError("the file is empty. Give it a photo name and a caption on each line.")
    return read_json(text, columns) if looks_like_json(text) else read_table(text, columns)
