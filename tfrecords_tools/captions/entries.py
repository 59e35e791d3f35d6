"""Turns records into checked captions."""

import logging
import re
import reprlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote

from tfrecords_tools.captions.columns import ColumnChooser, Columns, plain
from tfrecords_tools.captions.names import CAPTION_NUMBER, split_called, tidy_name
from tfrecords_tools.captions.records import Record, Source, items_in
from tfrecords_tools.errors import InputError, some_of

logger = logging.getLogger(__name__)

MAX_CAPTION_CHARACTERS = 10_000
REJECTION_FLAGS = ("isrejected", "rejected", "isprecanned", "precanned", "wascancelled")  # VizWiz and Label Studio
VIZWIZ_CANNED_CAPTION = "Quality issues are too severe to recognize visual content."
_YES = ("true", "1", "1.0", "yes")
# JSON can spell these, but no file name or UTF-8 text can hold them.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
SPREADSHEET_ERRORS = {
    "#N/A",
    "#REF!",
    "#VALUE!",
    "#NAME?",
    "#DIV/0!",
    "#NUM!",
    "#NULL!",
    "#SPILL!",
    "#CALC!",
    "#ERROR!",
}
_HTML_TAG = re.compile(r"</(?:p|div|span|li|a|b|i|em|strong|h\d)>|<(?:p|br) ?/?>", re.IGNORECASE)
_LABEL_STUDIO_UPLOAD = re.compile(r"(?:^|[/=])upload/(?:\d+/)?(?P<stored>[0-9a-f]{8}-(?P<name>[^/]+))$")
_LABEL_STUDIO_LOCAL = "/data/local-files/?d="


class Caption(NamedTuple):
    """One caption of one photo. `image` is relative to the photo folder, with forward slashes."""

    image: str
    text: str
    split: str | None = None
    style: str | None = None
    image_id: int | str | None = None


@dataclass(frozen=True)
class CaptionFile:
    """A file's captions in file order, where and why any row was skipped, and what the file itself rejects."""

    format: str
    captions: list[Caption]
    skipped: list[str]
    rejected: list[Caption] = field(default_factory=list)


class _EmptyCell(InputError):
    """A row has no caption, or no photo."""


def collect(source: Source, columns: Columns, *, keep_empty: bool, results: bool = False) -> CaptionFile:
    """Keeps the good rows and names the others. When most fail, the file was probably misunderstood."""
    if all(record.fault for record in source.records):
        cause = "".join(f" ({record.place}: {record.fault})" for record in source.records[:1])
        raise InputError(f"no captions found{cause}. Give each photo's name and its caption.")
    chooser = ColumnChooser(source.records, columns, results=results)
    roles = chooser.choose()
    flags = [name for name in chooser.names if plain(name) in REJECTION_FLAGS]
    captions: list[Caption] = []
    rejected: list[Caption] = []
    skipped, empty = [], 0
    for record in source.records:
        try:
            if flags and any(str(record.values.get(flag)).strip().lower() in _YES for flag in flags):
                rejected.append(_photo(record, roles))
                continue
            for caption in _captions(record, roles, keep_empty):
                (rejected if caption.text == VIZWIZ_CANNED_CAPTION and not results else captions).append(caption)
        except InputError as error:
            skipped.append(f"{record.place}: {error}")
            empty += isinstance(error, _EmptyCell)
    # Where the user chose the column, its empty cells are no sign of a misunderstanding.
    excused = empty if columns.caption and captions else 0
    if len(skipped) - excused > len(captions):
        raise InputError(
            f"{len(skipped)} of {len(skipped) + len(captions)} entries cannot be used ({skipped[0]}).\n"
            f"Looked for photo names in column {some_of(roles['image'])} and captions in column "
            f"{some_of(roles['caption'])}. Fix or remove those entries"
            + (", or confirm the column with --caption-column." if empty and not columns.caption else ".")
        )
    if not captions:
        raise InputError("every caption is marked as rejected, canned or cancelled. Give a file with others.")
    if tagged := sum(1 for caption in captions if "<" in caption.text and _HTML_TAG.search(caption.text)):
        logger.warning(
            "%d captions in column %s hold HTML tags, which are kept as text. Remove them, or choose another column.",
            *(tagged, some_of(roles["caption"])),
        )
    return CaptionFile(source.format, _without_upload_prefixes(captions), skipped, _without_upload_prefixes(rejected))


def _captions(record: Record, roles: Mapping[str, list[str]], keep_empty: bool) -> list[Caption]:
    # Only a caption at the end of its row can have meant unquoted separators as text.
    if record.overflow and roles["caption"] != [record.overflow]:
        raise InputError(f"more cells than the {len(record.values)} columns; put quotes around the caption")
    image, _, split, style, image_id = _photo(record, roles)
    cells = [record.values[name] for name in roles["caption"] if name in record.values]
    captions = []
    for item in items_in(cells):
        if len(text := _as_text(item, "caption")) > MAX_CAPTION_CHARACTERS:
            raise InputError(f"the caption is over the limit of {MAX_CAPTION_CHARACTERS:,} characters")
        if text:
            captions.append(Caption(image, text, split, style, image_id))
    if not captions and not (keep_empty and cells):
        raise _EmptyCell(f"no caption for {image}")
    return captions or [Caption(image, "", split, style, image_id)]


def _photo(record: Record, roles: Mapping[str, list[str]]) -> Caption:
    """All of a record but its text."""
    if record.fault:
        raise InputError(record.fault)
    name = _value(record, roles["image"], "photo name")
    if not name:
        raise _EmptyCell("no photo name")
    if _LABEL_STUDIO_LOCAL in name:
        name = unquote(name.partition(_LABEL_STUDIO_LOCAL)[2])
    if "#" in name:
        name = CAPTION_NUMBER.sub("", name)
    split = _value(record, roles["split"], "split")
    if split and not split_called(split):
        raise InputError(f"the split {reprlib.repr(split)} is not train, val or test")
    image_id = record.values.get(roles["image_id"][0]) if roles["image_id"] else None
    if image_id is not None and type(image_id) is not int:
        image_id = _value(record, roles["image_id"], "id") or None
    style = _value(record, roles["style"], "style") or None
    return Caption(tidy_name(record.folder + name), "", split_called(split), style, image_id)


def _value(record: Record, names: list[str], role: str) -> str:
    for name in names:
        if items := items_in(record.values.get(name)):
            return _as_text(items[0] if len(items) == 1 else items, role)
    return ""


def _as_text(value: object, role: str) -> str:
    """A value without its padding. Numbers count, since JSON writers turn "7" into 7 or 7.0."""
    if isinstance(value, str):
        if not value.isprintable() and _NOT_TEXT.search(value):
            raise InputError(f"the {role} {reprlib.repr(value)} has a broken character")
        if value in SPREADSHEET_ERRORS:
            raise InputError(f"the {role} is a spreadsheet's error, {value}")
        return value.strip()
    if type(value) in (int, float):
        return str(value).removesuffix(".0")
    raise InputError(f"the {role} is {reprlib.repr(value)}, not one text")


def _without_upload_prefixes(captions: list[Caption]) -> list[Caption]:
    """Label Studio stores dog.jpg as upload/4/0a1b2c3d-dog.jpg. Two uploads of one name keep their prefixes."""
    images = {caption.image for caption in captions}
    uploads = {image: match for image in images if (match := _LABEL_STUDIO_UPLOAD.search(image))}
    if not uploads:
        return captions
    counts = Counter(match["name"] for match in uploads.values())
    names = {
        image: unquote(match["name" if counts[match["name"]] == 1 else "stored"]) for image, match in uploads.items()
    }
    return [caption._replace(image=names[caption.image]) if caption.image in names else caption for caption in captions]
