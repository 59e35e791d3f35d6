"""Recognises a table's columns, or a JSON record's keys, by name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tfrecords_tools.errors import InputError, some_of

# For each role, groups of names from the most telling to the least. Two names of one group are a tie.
USUAL_NAMES = {
    "image": [
        {"filename", "imagefilename"},
        {"imagename", "imgname", "photoname"},
        {"imagepath", "imgpath", "imagefile", "imgfile", "photopath"},
        {"image", "images", "img", "photo", "picture"},
        {"file", "filepath", "path"},
        {"imageid", "imgid", "photoid"},
    ],
    "caption": [
        {"caption", "captions", "imagecaption", "captiontext"},
        {"text", "sentence", "sentences", "raw", "description", "alttext", "prompt"},
        {"comment"},
    ],
    "split": [{"split"}, {"subset", "partition"}],
    "style": [{"style"}],
    "image_id": [{"cocoid"}, {"imageid"}],
}


@dataclass(frozen=True)
class Columns:
    """Names unusual columns or JSON keys. A table's column can also be given by number, from 1."""

    image: str | None = None
    caption: str | None = None
    split: str | None = None
    style: str | None = None


def plain(name: str) -> str:
    """A column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def usual_columns(role: str, names: Sequence[str]) -> list[int]:
    """The columns whose names best suggest the role."""
    keys = [_key(role, name) for name in names]
    for group in USUAL_NAMES[role]:
        if found := [index for index, key in enumerate(keys) if key in group]:
            return found
    return []


def named_columns(wanted: str, names: Sequence[str]) -> list[int]:
    """The columns that an option names: exactly, or else loosely."""
    exact = [index for index, name in enumerate(names) if name == wanted]
    return exact or [index for index, name in enumerate(names) if plain(name) == plain(wanted) != ""]


def find_columns(role: str, names: Sequence[str], columns: Columns) -> list[int]:
    """The columns that play a role. Only captions can have several: caption_1, caption_2 and so on."""
    wanted = getattr(columns, role, None)
    if wanted is None:
        found = usual_columns(role, names)
    else:
        found = named_columns(wanted, names)
        if not found and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            found = [int(wanted) - 1]
        if not found:
            raise InputError(f"--{role}-column {wanted} is not among the columns: {some_of(names, 20)}.")
    one_series = role == "caption" and len({_key(role, names[index]) for index in found}) == 1
    if len(found) > 1 and not one_series:
        raise ambiguity(role, [names[index] for index in found])
    return found


def ambiguity(role: str, names: Sequence[str]) -> InputError:
    return InputError(f"the {role} could be in any of the columns {some_of(names)}. Choose one with --{role}-column.")


def _key(role: str, name: str) -> str:
    return plain(name).rstrip("0123456789") if role == "caption" else plain(name)
