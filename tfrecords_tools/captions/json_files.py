"""Reads COCO captions and results, Karpathy's splits, JSON Lines and plain JSON lists."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tfrecords_tools.captions.columns import Columns
from tfrecords_tools.captions.entries import Entry, Fault, Source
from tfrecords_tools.captions.names import is_photo_name
from tfrecords_tools.captions.records import Placed, keys_by_role, record_entries
from tfrecords_tools.errors import InputError, some_of

RECORD = "objects with a file_name or image, and a caption or text (or --image-column and --caption-column)"
_COMMENTS = r"(?:\s*+(?:#|//|```).*+)*+\s*+"
# A bracket alone is not enough: a table's title or first photo name can begin with one.
_JSON_START = re.compile(_COMMENTS + r"""(\{\s*["'}]|\[\s*[\[\]{"])""")
# An object on a line of its own, whole or not, and then another. A document's first line ends open.
_JSON_LINES_START = re.compile(_COMMENTS + r"\{.*[^\[{,\s][ \t]*+\n\s*+\{")


def looks_like_json(text: str) -> bool:
    return bool(_JSON_START.match(text))


def read_json(text: str, columns: Columns) -> Source:
    try:
        document = json.loads(text, strict=False)
    except RecursionError as error:
        raise InputError("the JSON is nested too deeply. Check that this is a caption file.") from error
    except ValueError as error:
        if _JSON_LINES_START.match(text):
            return Source("JSON Lines", RECORD, record_entries(_lines(text), columns))
        raise InputError(f"the JSON is broken or cut off ({error}). Mend it, or fetch it again.") from error
    if isinstance(document, list):
        return _read_list(document, columns)
    if isinstance(document.get("annotations"), list):
        looked_for = "COCO annotations with a caption, and an image_id that is among the images"
        return Source("COCO captions", looked_for, _coco_entries(document, columns))
    if isinstance(document.get("images"), list):
        records = ((place, _with_folder(image)) for place, image in _numbered("image", document["images"]))
        return Source("Karpathy", "images with a filename and sentences", record_entries(records, columns))
    if any(map(is_photo_name, document)) or all(map(str.isdecimal, document)):
        return _read_mapping(text)
    lists = [value for value in document.values() if _holds_objects(value)]
    if len(lists) == 1 and "image" not in keys_by_role(tuple(document), columns):
        return _read_list(lists[0], columns)
    if len(lists) > 1:
        raise InputError(
            f"looked for COCO's annotations, Karpathy's images or one list, but found {some_of(document)}. "
            "Put the captions in one list, with a split key where needed."
        )
    return Source("JSON Lines", RECORD, record_entries([("line 1", document)], columns))


def _numbered(noun: str, values: list[Any]) -> Iterator[Placed]:
    return ((f"{noun} {number}", value) for number, value in enumerate(values, 1))


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _lines(text: str) -> Iterator[Placed]:
    # Not splitlines(), which also breaks at characters that a JSON string may hold.
    for place, line in _numbered("line", text.split("\n")):
        if line.strip():
            try:
                yield place, json.loads(line.rstrip(", "), strict=False)
            except (ValueError, RecursionError):
                yield place, Fault(place, "not valid JSON")


def _read_list(items: list[Any], columns: Columns) -> Source:
    first = items[0] if items and isinstance(items[0], dict) else {}
    is_results = keys_by_role(tuple(first), columns).get("image") == ["image_id"]
    entries = record_entries(_numbered("item", items), columns)
    return Source("COCO results" if is_results else "JSON list", RECORD, entries)


def _read_mapping(text: str) -> Source:
    """Reads {photo: caption or captions} again as pairs, because a dict would lose a repeated photo."""
    pairs = json.loads(text, strict=False, object_pairs_hook=tuple)
    records = [
        {"image": image, **(dict(value) if isinstance(value, tuple) else {"caption": value})} for image, value in pairs
    ]
    entries = record_entries(_numbered("item", records), Columns())
    return Source("JSON mapping", "photo names, each with a caption or a list of them", entries)


def _with_folder(image: Any) -> Any:
    if isinstance(image, dict) and image.get("filepath") and image.get("filename"):
        return {**image, "filename": f"{image['filepath']}/{image['filename']}"}
    return image


def _coco_entries(document: dict[str, Any], columns: Columns) -> Iterator[Entry | Fault]:
    annotations = _numbered("annotation", document["annotations"])
    if not _holds_objects(document.get("images")):
        return record_entries(annotations, columns)
    images: dict[str, dict[str, Any]] = {}
    for image in document["images"]:
        if isinstance(image, dict) and images.setdefault(_id_key(image.get("id")), image) != image:
            raise InputError(f"two images have the id {image.get('id')}. Give each an id of its own.")
    # Where images have names, one without is a fault. Its id is no stand-in.
    blank = {"file_name": None} if any("file_name" in image for image in images.values()) else {}

    def joined(place: str, annotation: Any) -> Any:
        if not isinstance(annotation, dict):
            return annotation
        image = images.get(_id_key(annotation.get("image_id")))
        if image is None:
            return Fault(place, f"no image has the id {annotation.get('image_id')}")
        return {**blank, **image, **annotation, "image_id": image.get("id")}

    return record_entries(((place, joined(place, value)) for place, value in annotations), columns)


def _id_key(image_id: Any) -> str:
    """Tools disagree on whether an id is 7, 7.0 or "7"."""
    return str(image_id).removesuffix(".0")
