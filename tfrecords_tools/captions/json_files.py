"""Turns JSON into records: COCO, Karpathy's splits, JSON Lines, lists, and mappings by photo or by column."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from tfrecords_tools.captions.columns import Columns, is_known, usual_rank
from tfrecords_tools.captions.exporters import chat_column, flatten, is_task, objects_in
from tfrecords_tools.captions.names import is_photo_name, split_called
from tfrecords_tools.captions.records import Record, Source
from tfrecords_tools.errors import InputError, some_of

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
    except ValueError as error:
        if _JSON_LINES_START.match(text):
            return Source("JSON Lines", flatten(_lines(text)))
        raise InputError(f"the JSON is broken or cut off ({error}). Fix it, or fetch it again.") from error
    if isinstance(document, list):
        return _read_list(document)
    if is_task(document) or chat_column(document):
        return _read_list([document])
    if isinstance(document.get("annotations"), list) and not _is_by_column(document):
        return Source("COCO captions", flatten(_joined(document["annotations"], objects_in(document.get("images")))))
    if objects_in(document.get("images")):
        return Source("Karpathy", flatten(_numbered("image", map(_with_folder, document["images"]))))
    if any(map(is_photo_name, document)) or all(map(str.isdecimal, document)):
        return _read_mapping(text)
    known = [key for key in document if is_known(key, columns) or key in ("gts", "res")]
    lengths = {len(value) if isinstance(value, list | dict) else 0 for value in document.values()}
    if _is_by_column(document) or (len(known) > 1 and 0 not in lengths and (len(lengths) == 1 or "gts" in known)):
        return _read_columns(document)
    lists = [value for value in document.values() if objects_in(value)]
    if len(lists) == 1 and all(usual_rank("image", key) is None for key in document):
        return _read_list(lists[0])
    if len(lists) > 1 and any(map(split_called, document)):
        raise InputError(
            f"looked for COCO's annotations, Karpathy's images or one list, but found {some_of(document)}. "
            "Put the captions in one list, with a split key where needed."
        )
    return Source("JSON Lines", flatten([("line 1", document)])) if known else _read_mapping(text)


def _is_by_column(document: Mapping[str, object]) -> bool:
    """Whether it has only lists of one length, among them one of photos' names."""
    lists = [value for value in document.values() if isinstance(value, list) and value]
    is_table = len(lists) == len(document) > 1 and len(set(map(len, lists))) == 1
    return is_table and any(isinstance(cells[0], str) and is_photo_name(cells[0]) for cells in lists)


def _numbered(noun: str, values: Iterable[object]) -> Iterator[tuple[str, object]]:
    return ((f"{noun} {number}", value) for number, value in enumerate(values, 1))


def _lines(text: str) -> Iterator[tuple[str, object]]:
    # Not splitlines(), which also breaks at characters that a JSON string may hold.
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            place = f"line {number}"
            try:
                yield place, json.loads(line.rstrip(", "), strict=False)
            except (ValueError, RecursionError):
                yield place, Record(place, {}, fault="not valid JSON")


def _read_list(items: list[object]) -> Source:
    records = flatten(_numbered("item", items))
    names = [name for record in records[:1] for name in record.values if usual_rank("image", name) is not None]
    return Source("COCO results" if names == ["image_id"] else "JSON list", records)


def _read_mapping(text: str) -> Source:
    """{photo: captions}, as pycocoevalcap holds them. It is parsed again, since a dict loses a repeated photo."""
    outermost: list[tuple[str, object]] = []

    def keep(pairs: list[tuple[str, object]]) -> dict[str, object]:
        outermost[:] = pairs
        return dict(pairs)

    json.loads(text, strict=False, object_pairs_hook=keep)
    records = [
        Record(f"item {number}", {"image" if is_photo_name(key) else "image_id": key, **values})
        for number, (key, value) in enumerate(outermost, 1)
        for values in objects_in(value) or objects_in([value]) or [{"caption": value}]
    ]
    return Source("JSON mapping", records)


def _read_columns(document: Mapping[str, list[object] | dict[str, object]]) -> Source:
    """{column: values}, as pandas writes a table. pycocoevalcap's "gts" and "res" are two columns, by photo."""
    rows: dict[object, dict[str, object]] = defaultdict(dict)
    for name, values in document.items():
        for key, value in values.items() if isinstance(values, dict) else enumerate(values):
            rows[key] |= {"image_id": key, name: value} if name in ("gts", "res") else {name: value}
    return Source("JSON columns", flatten(_numbered("item", rows.values())))


def _with_folder(image: object) -> object:
    if isinstance(image, dict) and image.get("filepath") and image.get("filename"):
        return {**image, "filename": f"{image['filepath']}/{image['filename']}"}
    return image


def _joined(annotations: list[object], images: list[dict[str, object]]) -> Iterator[tuple[str, object]]:
    """Each of COCO's annotations, with the keys of its image."""
    by_id: dict[str, dict[str, object]] = {}
    for image in images:
        if by_id.setdefault(_id_key(image.get("id")), image) != image:
            raise InputError(f"two images have the id {image.get('id')}. Give each an id of its own.")
    for place, annotation in _numbered("annotation", annotations):
        if not images or not isinstance(annotation, dict):
            yield place, annotation
        elif found := by_id.get(_id_key(annotation.get("image_id"))):
            yield place, {**found, **annotation, "image_id": found.get("id")}
        else:
            yield place, Record(place, {}, fault=f"no image has the id {annotation.get('image_id')}")


def _id_key(image_id: object) -> str:
    """Tools disagree on whether an id is 7, 7.0 or "7"."""
    return str(image_id).removesuffix(".0")
