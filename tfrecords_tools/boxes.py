"""Reads users' own boxes: a JSON object from a photo's name to [[left, top, right, bottom], ...] in pixels."""

import json
import logging
import reprlib
from collections.abc import Sequence

from tfrecords_tools.captions import Caption
from tfrecords_tools.captions.text import read_text
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import PathLike, as_path
from tfrecords_tools.matching import ImageIndex

logger = logging.getLogger(__name__)

Boxes = dict[str, list[list[float]]]

FORM = 'Write {"dog.jpg": [[left, top, right, bottom], ...]}, in pixels.'
MAX_COORDINATE = 1e9


def read_boxes(path: PathLike, captions: Sequence[Caption], most: int) -> Boxes:
    """The boxes of each captioned photo that the file lists, under the photo's name in the captions."""
    text = read_text(as_path(path))
    try:
        pairs = json.loads(text, object_pairs_hook=tuple)  # a dict would lose a repeated photo
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON, or is cut off ({error}). {FORM}") from error
    if not isinstance(pairs, tuple):
        raise InputError(f"{path} does not map photos to boxes. {FORM}")
    index, unknown = ImageIndex(captions), []
    boxes: Boxes = {}
    for name, listed in pairs:
        images = index.find(name)
        if not images:
            unknown.append(name)
        elif len(images) > 1:
            raise InputError(f"{path}: {name} could be {some_of(sorted(images))}. Give its full name.")
        elif not images.isdisjoint(boxes):
            raise InputError(f"{path} lists {name} twice. Put its boxes in one list.")
        else:
            boxes[min(images)] = _checked(listed, most, f"{path}: {name}")
    if not boxes:
        raise InputError(f"{path} names no captioned photo (it has {some_of(unknown, 3) or 'none'}). {FORM}")
    if 0 < max((max(box) for listed in boxes.values() for box in listed), default=0) <= 1:
        raise InputError(f"No box in {path} reaches past 1. Give pixels, not shares of the photo's sides.")
    if unknown:
        logger.warning("%s: %d names have no caption: %s", path, len(unknown), some_of(unknown))
    return boxes


def _checked(listed: object, most: int, place: str) -> list[list[float]]:
    if not isinstance(listed, list) or not all(map(_is_four_numbers, listed)):
        raise InputError(f"{place} has {reprlib.repr(listed)}, which is not a list of boxes. {FORM}")
    if len(listed) > most:
        raise InputError(f"{place} has {len(listed)} boxes, over the most of {most}. Raise --most-boxes.")
    for left, top, right, bottom in listed:
        if left >= right or top >= bottom:
            raise InputError(f"{place} has the empty box {[left, top, right, bottom]}. {FORM}")
    return [list(map(float, box)) for box in listed]


def _is_four_numbers(box: object) -> bool:
    if not isinstance(box, list) or len(box) != 4:
        return False
    return all(type(value) in (int, float) and abs(value) < MAX_COORDINATE for value in box)
