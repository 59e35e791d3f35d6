"""What every reader yields, and the checks that turn it into captions."""

import re
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tfrecords_tools.captions.names import split_called, tidy_name
from tfrecords_tools.errors import InputError

MAX_CAPTION_CHARACTERS = 10_000
# JSON can spell these, but no file name or UTF-8 text can hold them.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class Caption(NamedTuple):
    """One caption of one photo. `image` is relative to the photo folder, with forward slashes."""

    image: str
    text: str
    split: str | None = None
    style: str | None = None
    image_id: int | str | None = None


@dataclass(frozen=True)
class CaptionFile:
    """A file's captions in file order, and where and why any row was skipped."""

    format: str
    captions: list[Caption]
    skipped: list[str]


class Entry(NamedTuple):
    """One caption's values as the file has them, unchecked. `place` is like "line 12"."""

    place: str
    image: object
    text: object
    split: object = None
    style: object = None
    image_id: object = None


class Fault(NamedTuple):
    """A row that a reader could not take apart."""

    place: str
    reason: str


class Source(NamedTuple):
    """A recognised file: its format, what its reader looks for in a row, and the rows."""

    format: str
    looked_for: str
    entries: Iterable[Entry | Fault]


def collect(source: Source, keep_empty: bool) -> CaptionFile:
    """Keeps the good rows and names the others. When most fail, the file was probably misunderstood."""
    captions, skipped = [], []
    for entry in source.entries:
        try:
            if isinstance(entry, Fault):
                raise InputError(entry.reason)
            captions.append(_checked(entry, keep_empty))
        except InputError as error:
            skipped.append(f"{entry.place}: {error}")
    if len(skipped) > len(captions):
        raise InputError(
            f"{len(skipped)} of {len(skipped) + len(captions)} entries cannot be used ({skipped[0]}).\n"
            f"Looked for {source.looked_for}. Mend or remove those entries."
        )
    if not captions:
        raise InputError(f"no captions found. Looked for {source.looked_for}.")
    return CaptionFile(source.format, captions, skipped)


def _as_text(value: object, role: str) -> str:
    """A value without its padding. Numbers count, since JSON writers turn "7" into 7 or 7.0."""
    if isinstance(value, str):
        if not value.isprintable() and _NOT_TEXT.search(value):
            raise InputError(f"the {role} {reprlib.repr(value)} has a broken character")
        return value.strip()
    if value is None:
        return ""
    if type(value) in (int, float):
        return str(value).removesuffix(".0")
    raise InputError(f"the {role} is {reprlib.repr(value)}, not text")


def _checked(entry: Entry, keep_empty: bool) -> Caption:
    image = tidy_name(_as_text(entry.image, "photo name"))
    if not image:
        raise InputError("no photo name")
    text = _as_text(entry.text, "caption")
    if not text and not keep_empty:
        raise InputError(f"no caption for {image}")
    if len(text) > MAX_CAPTION_CHARACTERS:
        raise InputError(f"the caption is over the limit of {MAX_CAPTION_CHARACTERS:,} characters")
    split = _as_text(entry.split, "split")
    if split and not split_called(split):
        raise InputError(f"the split {reprlib.repr(entry.split)} is not train, val or test")
    style = _as_text(entry.style, "style") or None
    image_id = entry.image_id if type(entry.image_id) is int else _as_text(entry.image_id, "id") or None
    return Caption(image, text, split_called(split), style, image_id)
