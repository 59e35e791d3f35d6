"""Reads a file's bytes or text, and names the formats that are not read."""

import json
import re
from pathlib import Path

from tfrecords_tools.errors import InputError

MAX_FILE_BYTES = 2**30
_EXPORT = "Save its photo names and captions as CSV, JSON or Parquet"
# Each pattern sees a file's first bytes, a NUL, and the extension.
UNREAD_FORMATS = {
    rb"(?s).{257}ustar[\0 ]": ("a tar archive, such as a WebDataset shard", "Unpack it (tar -xf), and give the folder"),
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": ("a compressed file", "Unpack it first"),
    rb"\xd0\xcf\x11\xe0": ("an old or encrypted Office file (.xls, .doc)", "Save it as .xlsx or CSV, with no password"),
    rb"(?s)PK.{28}mimetypeapplication/vnd.oasis": ("an OpenDocument file (.ods)", "Save it as .xlsx or CSV"),
    rb"ARROW1|\xff\xff\xff\xff": ("an Arrow or Feather file", _EXPORT),
    rb"\x80[\x02-\x05]": ("a Python pickle, which could run code", _EXPORT),
    rb"\x93NUMPY|\x89HDF": ("a NumPy or HDF5 file", _EXPORT),
    rb"SQLite format": ("an SQLite database", _EXPORT),
    rb"%PDF-|\{\\rtf": ("a PDF or RTF document", _EXPORT),
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table|annotations?>)": ("XML or HTML", _EXPORT),
    rb"\xff\xd8\xff|\x89PNG": ("a photo", "Give a caption file, or a folder with a .txt beside each photo"),
    rb"(?is).*\0\.(ya?ml|toml)$": ("YAML or TOML", _EXPORT),
    rb"(?is).*\0\.tfrecords?$": ("a TFRecord file", "Give the folder that `vscap prepare` wrote, or a caption file"),
}


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            start = file.read(512)
            for signature, (name, advice) in UNREAD_FORMATS.items():
                if re.match(signature, b"%b\0%b" % (start, path.suffix.encode(errors="replace"))):
                    raise InputError(f"{path} is {name}. {advice}.")
            if path.stat().st_size > MAX_FILE_BYTES:
                raise InputError(f"{path} is over the limit of 1 GiB. Check that it is the right file.")
            return start + file.read()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path)


def decode(data: bytes, path: Path) -> str:
    """A UTF-8 or UTF-16 file's text, with every kind of line end as a line feed."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path} is not UTF-8 or UTF-16 text (line {line}). Save it as UTF-8; in Excel, as 'CSV UTF-8'."
        ) from error
    if "\0" in text:
        raise InputError(f"{path} is not a text file. Unpack it, or save it as UTF-8 text.")
    # Files that were joined end to end keep their byte-order marks.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")
