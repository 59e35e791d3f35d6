"""Decides which images are for training, validation and testing."""

import hashlib
import logging
import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from tfrecords_tools.captions import Caption
from tfrecords_tools.captions.names import is_photo_name
from tfrecords_tools.captions.rows import split_rows
from tfrecords_tools.captions.text import read_text
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import as_path
from tfrecords_tools.matching import ImageIndex

logger = logging.getLogger(__name__)

SPLITS = ("train", "val", "test")
MIN_IMAGES_TO_HOLD_OUT = 50
HELD_OUT_PERCENT = 5  # For each of val and test.


def assign_splits(
    captions: Sequence[Caption], lists: Mapping[str, str | os.PathLike[str]] | None = None
) -> dict[str, str]:
    """Maps each image to "train", "val" or "test", in the captions' order.

    List files come first, then the captions' own splits, then a hash of the image's name.
    With a train list, images that are in no list are left out.
    """
    images = list(dict.fromkeys(caption.image for caption in captions))
    if lists:
        return _from_lists(images, captions, lists)
    stated = _one_split_each((caption.image, caption.split) for caption in captions if caption.split)
    if stated:
        if unstated := [image for image in images if image not in stated]:
            logger.warning("%d images have no split and go to train: %s", len(unstated), some_of(unstated))
        return {image: stated.get(image, "train") for image in images}
    if len(images) < MIN_IMAGES_TO_HOLD_OUT:
        return dict.fromkeys(images, "train")
    return {image: _split_by_hash(image) for image in images}


def _split_by_hash(image: str) -> str:
    # macOS and Linux spell accented names differently; the split must not depend on that.
    digest = hashlib.sha256(unicodedata.normalize("NFC", image).encode()).digest()
    percentile = int.from_bytes(digest[:8]) % 100
    if percentile < HELD_OUT_PERCENT:
        return "val"
    return "test" if percentile < 2 * HELD_OUT_PERCENT else "train"


def _one_split_each(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    splits: dict[str, str] = {}
    clashes = {}
    for image, split in pairs:
        if splits.setdefault(image, split) != split:
            clashes[image] = f"{image} ({splits[image]} and {split})"
    if clashes:
        raise InputError(f"Some images are in two splits: {some_of(clashes.values())}. Keep each in one.")
    return splits


def _from_lists(
    images: list[str], captions: Sequence[Caption], lists: Mapping[str, str | os.PathLike[str]]
) -> dict[str, str]:
    if unknown := [name for name in lists if name not in SPLITS]:
        raise InputError(f"There is no split called {some_of(unknown)}. Use train, val or test.")
    index = ImageIndex(captions)
    listed = _one_split_each(
        (image, name) for name, path in lists.items() for image in _listed_images(as_path(path), index)
    )
    if "train" not in listed.values():
        return {image: listed.get(image, "train") for image in images}
    if left_out := [image for image in images if image not in listed]:
        logger.warning("%d images are in no list and are left out: %s", len(left_out), some_of(left_out))
    return {image: listed[image] for image in images if image in listed}


def _listed_images(path: Path, index: ImageIndex) -> list[str]:
    images: list[str] = []
    unknown = []
    for line, names in _lines(path):
        found = next(filter(None, map(index.find, names)), set())
        if len(found) > 1:
            raise InputError(f"{path}: {line} could be {some_of(sorted(found))}. Give its full name.")
        images += found
        if not found:
            unknown.append(line)
    if not images:
        there = f"it has {some_of(unknown, 3)}" if unknown else "it is empty"
        raise InputError(f"{path} names no captioned image ({there}). List one photo name on each line.")
    if unknown:
        logger.warning("%s: %d names have no caption: %s", path, len(unknown), some_of(unknown))
    return images


def _lines(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each line, and what in it may be the name: all of it, or a cell if a spreadsheet saved it."""
    for line in map(str.strip, read_text(path).split("\n")):
        cells = [cell for mark in "\t,;|" for row in split_rows(line, mark) for cell in row.cells]
        if line.strip('\t,;|" '):
            yield line, [line, *filter(is_photo_name, map(str.strip, cells)), line.strip('\t,;|" ')]
