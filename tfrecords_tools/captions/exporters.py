"""Flattens the objects of tools that nest their captions: chat records and Label Studio's tasks."""

import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping

from tfrecords_tools.captions.columns import usual_rank
from tfrecords_tools.captions.records import Record, items_in

CHAT_COLUMNS = ("conversations", "conversation", "messages", "texts", "completion")
ASSISTANTS = ("gpt", "assistant", "model", "bot")
_INLINE_PHOTO = re.compile(r"<img>([^<]+)</img>")  # Qwen-VL


def flatten(objects: Iterable[tuple[str, object]]) -> list[Record]:
    """The records of objects that each come after their place in the file."""
    records: list[Record] = []
    for place, value in objects:
        if isinstance(value, Record):
            records.append(value)
        elif isinstance(value, list):
            records.append(Record(place, {str(number): cell for number, cell in enumerate(value, 1)}))
        elif not isinstance(value, dict):
            records.append(Record(place, {}, fault=f"{reprlib.repr(value)} is not an object"))
        elif is_task(value):
            records += _annotations(place, value["data"], value["annotations"])
        else:
            records.append(Record(place, with_chat_answer(value)))
    return records


def objects_in(value: object) -> list[dict[str, object]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def is_task(value: Mapping[str, object]) -> bool:
    return isinstance(value.get("data"), dict) and isinstance(value.get("annotations"), list)


def _annotations(place: str, data: Mapping[str, object], annotations: object) -> Iterator[Record]:
    """A record for each annotation, with a column for each text box. A task's own text is only a draft."""
    given = {name: value for name, value in data.items() if usual_rank("caption", name) is None}
    for annotation in objects_in(annotations) or [{"was_cancelled": True}]:
        texts = [result for result in objects_in(annotation.get("result")) if result.get("type") == "textarea"]
        boxes: dict[str, list[object]] = {}
        for result in texts:
            if not _has_shape(result.get("value")):
                boxes.setdefault(str(result.get("from_name")), []).append(result.get("value"))
        fault = "its texts describe boxes in the photo, not the photo" if texts and not boxes else ""
        yield Record(place, {**given, **boxes, "was_cancelled": annotation.get("was_cancelled")}, fault=fault)


def _has_shape(value: object) -> bool:
    """Whether a text belongs to a box, a point, a polygon or a brush stroke."""
    return isinstance(value, dict) and not value.keys().isdisjoint(("x", "points", "rle"))


def with_chat_answer(values: Mapping[str, object]) -> Mapping[str, object]:
    """A chat becomes the assistant's first answer. Its later ones reply to questions, and are no captions."""
    if not (column := chat_column(values)):
        return values
    turns = objects_in(values[column])
    flat = {**values, column: next(filter(None, map(_answer, turns)), None)}
    if all(usual_rank("image", name) is None for name in values):
        flat["image"] = [photo for turn in objects_in(values.get("prompt")) + turns for photo in _photos(turn)]
    return flat


def chat_column(values: Mapping[str, object]) -> str | None:
    for column in CHAT_COLUMNS:
        if column in values and any(turn.keys() & {"from", "role", "assistant"} for turn in objects_in(values[column])):
            return column
    return None


def _answer(turn: Mapping[str, object]) -> object:
    if str(turn.get("from", turn.get("role"))).lower().strip("<|>") not in ASSISTANTS:
        return turn.get("assistant")
    content = turn.get("value", turn.get("content", turn.get("parts")))
    return " ".join(str(part["text"]) for part in objects_in(content) if part.get("text")) or content


def _photos(turn: Mapping[str, object]) -> list[object]:
    content = turn.get("value", turn.get("content"))
    if isinstance(content, str):
        return _INLINE_PHOTO.findall(content)
    return items_in([part.get(key) for part in objects_in(content) for key in ("image", "image_url", "path", "url")])
