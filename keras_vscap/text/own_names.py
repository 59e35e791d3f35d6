"""Reads a user's own names: a list, or a folder of example photos for each name. Loads without TensorFlow."""

import hashlib
import re
import unicodedata
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from keras_vscap.text.names import MAX_NAME_BYTES
from tfrecords_tools.captions.names import photos_under
from tfrecords_tools.captions.rows import split_rows
from tfrecords_tools.captions.text import read_text
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import PathLike, visible_entries

MAX_NAMES = 50_000
HEADING = re.compile(r"(?i)(names?|labels?|class(es)?|breeds?|species|products?|titles?):?")
ONE_A_LINE = "Give one name on each line, and nothing else."


@dataclass(frozen=True)
class OwnNames:
    """Two are equal if their names, and their photos' files, are."""

    digest: str
    texts: tuple[str, ...] = field(compare=False, repr=False)
    examples: tuple[tuple[Path, ...], ...] = field(default=(), compare=False, repr=False)  # for each name, or for none

    @classmethod
    def of(cls, given: object) -> Self:
        """From a text file, a folder of sub-folders, or a list of strings."""
        if isinstance(given, cls):
            return given
        if isinstance(given, PathLike):
            return (
                cls._from_folder(Path(given)) if Path(given).is_dir() else cls._listing(_read_list(Path(given)), given)
            )
        texts: list[Any] = list(given) if isinstance(given, Iterable) else [given]
        if all(isinstance(text, str) for text in texts):
            return cls._listing(texts, "The list")
        raise InputError(f"names takes a file, a folder or a list of strings, not {given!r}.")

    @classmethod
    def _listing(cls, typed: Iterable[str], source: object) -> Self:
        by_key: dict[str, str] = {}
        for text in filter(None, map(_tidy, typed)):
            by_key.setdefault(text.casefold(), text)
        if not by_key:
            raise InputError(f"{source} has no names. {ONE_A_LINE}")
        _check_count(len(by_key), source)
        return cls(_digest(by_key.values()), tuple(by_key.values()))

    @classmethod
    def _from_folder(cls, folder: Path) -> Self:
        folders = [folder / name for name in visible_entries(folder) if (folder / name).is_dir()]
        if not folders:
            raise InputError(f"{folder} has no sub-folders. Make one for each name, and put example photos in it.")
        _check_count(len(folders), folder)
        examples = tuple(tuple(photos_under(each)) for each in folders)
        if empty := [each for each, photos in zip(folders, examples, strict=True) if not photos]:
            raise InputError(f"There are no photos in {some_of(empty)}. Put examples there, or remove the folder.")
        files = [photo for photos in examples for photo in photos]
        digest = _digest(f"{photo.relative_to(folder)} {zlib.crc32(photo.read_bytes())}" for photo in files)
        return cls(digest, tuple(_tidy(each.name) for each in folders), examples)


def _read_list(path: Path) -> list[str]:
    """A spreadsheet saves one column with quotes around some cells, and with separators for its empty columns."""
    lines = (line.rstrip(",; \t") for line in read_text(path).split("\n"))
    texts = []
    for row in split_rows("\n".join(lines), "\t"):
        text, *others = filter(str.strip, row.cells)
        if others:
            raise InputError(f"Line {row.line} of {path} has several columns. {ONE_A_LINE}")
        texts.append(text)
    return texts[1:] if texts and HEADING.fullmatch(texts[0].strip()) else texts


def _tidy(typed: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", typed).split())
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise InputError(f"The name {text!r} has a control character, or a byte that is not UTF-8. Remove it.")
    if len(text.encode()) > MAX_NAME_BYTES:
        raise InputError(f"The name {text[:30]!r}… is over the limit of {MAX_NAME_BYTES} bytes. {ONE_A_LINE}")
    return text


def _check_count(count: int, source: object) -> None:
    if count > MAX_NAMES:
        raise InputError(f"{source} has {count:,} names, over the limit of {MAX_NAMES:,}. Give fewer.")


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode(errors="surrogateescape")).hexdigest()
