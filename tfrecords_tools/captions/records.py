"""Turns JSON objects into entries, whichever JSON format they came in."""

import reprlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from tfrecords_tools.captions.columns import USUAL_NAMES, Columns, find_columns, named_columns
from tfrecords_tools.captions.entries import Entry, Fault
from tfrecords_tools.errors import InputError, some_of

Placed = tuple[str, Any]  # A JSON value, after its place in the file.


def record_entries(records: Iterable[Placed], columns: Columns) -> Iterator[Entry | Fault]:
    """An entry for each caption of each object. A record that is already a fault passes through."""
    shapes: set[tuple[str, ...]] = set()
    for place, record in records:
        if isinstance(record, dict):
            shapes.add(tuple(record))
            yield from _entries(place, record, columns)
        elif isinstance(record, Fault):
            yield record
        else:
            yield Fault(place, f"{reprlib.repr(record)} is not an object")
    # A single record may lack a key that an option names, but not all of them.
    keys = sorted({key for shape in shapes for key in shape})
    for role, wanted in vars(columns).items():
        if wanted and not named_columns(wanted, keys):
            raise InputError(f"--{role}-column {wanted} is not among the keys: {some_of(keys, 20)}.")


@lru_cache(maxsize=256)
def keys_by_role(keys: tuple[str, ...], columns: Columns) -> dict[str, list[str]]:
    """The keys that play each role. A role that no key plays is left out."""
    roles = {}
    for role in USUAL_NAMES:
        wanted = getattr(columns, role, None)
        if (not wanted or named_columns(wanted, keys)) and (found := find_columns(role, keys, columns)):
            roles[role] = [keys[index] for index in found]
    return roles


def _entries(place: str, record: dict[str, Any], columns: Columns) -> Iterator[Entry | Fault]:
    keys = keys_by_role(tuple(record), columns)
    for role in ("image", "caption"):
        if role not in keys:
            yield Fault(place, f"no {role} among the keys {some_of(record, 10)}")
            return
    values = {role: record[names[0]] for role, names in keys.items()}
    image = values["image"]
    if isinstance(image, dict):  # Hugging Face writes an image as {"bytes": ..., "path": ...}.
        image = image.get("path")
    texts = [text for key in keys["caption"] for text in _texts(record[key]) if text is not None]
    for text in texts or [""]:
        yield Entry(place, image, text, values.get("split"), values.get("style"), values.get("image_id"))


def _texts(value: Any) -> list[Any]:
    """One caption or a list of them; each is a string, or an object such as Karpathy's sentences."""
    items = value if isinstance(value, list) else [value]
    return [_sentence(item) if isinstance(item, dict) else item for item in items]


def _sentence(sentence: dict[str, Any]) -> Any:
    for key in ("raw", "caption", "text"):
        if key in sentence:
            return sentence[key]
    tokens = sentence.get("tokens")
    return " ".join(map(str, tokens)) if isinstance(tokens, list) else sentence
