"""Turns a file into text."""

import json
from pathlib import Path

from tfrecords_tools.errors import InputError

MAX_FILE_BYTES = 2**30


def read_text(path: Path) -> str:
    """A UTF-8 or UTF-16 file's text, with every kind of line end as a line feed."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of 1 GiB. Check that it is the right file.")
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path} is not UTF-8 or UTF-16 text (line {line}). Save it as UTF-8; in Excel, as 'CSV UTF-8'."
        ) from error
    if "\0" in text:
        raise InputError(f"{path} is not a text file. Unpack it, or save it as UTF-8 text.")
    # Files that were joined end to end keep their byte-order marks.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")
