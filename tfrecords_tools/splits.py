"""Reads the splits that a user states, in list files, in the caption file or by folders."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from tfrecords_tools.captions import Caption
from tfrecords_tools.captions.names import folder_splits, is_photo_name
from tfrecords_tools.captions.rows import split_rows
from tfrecords_tools.captions.text import read_text
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import PathLike, as_path
from tfrecords_tools.manifest import SPLITS
from tfrecords_tools.matching import ImageIndex, PhotoFolder

logger = logging.getLogger(__name__)

Splits = Mapping[str, str | None]  # image -> its split, or None where that is ours to choose


def stated_splits(
    captions: Sequence[Caption], lists: Mapping[str, PathLike] | None = None, photos: PhotoFolder | None = None
) -> Splits:
    """List files come first, then the captions' own splits, then the folders that the `photos` are in.

    With a train list, images that are in no list are left out.
    """
    own = _one_split_each((caption.image, caption.split) for caption in captions if caption.split)
    images = dict.fromkeys(caption.image for caption in captions)
    by_folder = folder_splits([() if image in own else _folders_of(image, photos) for image in images])
    splits = {image: own.get(image) or split for image, split in zip(images, by_folder, strict=True)}
    if lists:
        return _with_lists(splits, captions, lists)
    if {"val", "test"}.isdisjoint(splits.values()):
        return splits
    if unstated := [image for image, split in splits.items() if not split]:
        logger.warning("%d images have no split and go to train: %s", len(unstated), some_of(unstated))
    return {image: split or "train" for image, split in splits.items()}


def _folders_of(image: str, photos: PhotoFolder | None) -> tuple[str, ...]:
    """Folders above the photos' own say nothing."""
    try:
        path = photos.locate(image).relative_to(photos.folder) if photos else PurePosixPath(image)
    except InputError:  # it is skipped and named later
        return ()
    return () if path.is_absolute() else path.parts[:-1]


def _one_split_each(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    splits: dict[str, str] = {}
    clashes = {}
    for image, split in pairs:
        if splits.setdefault(image, split) != split:
            clashes[image] = f"{image} ({splits[image]} and {split})"
    if clashes:
        raise InputError(f"Some images are in two splits: {some_of(clashes.values())}. Keep each in one.")
    return splits


def _with_lists(splits: Splits, captions: Sequence[Caption], lists: Mapping[str, PathLike]) -> Splits:
    if unknown := [name for name in lists if name not in SPLITS]:
        raise InputError(f"There is no split called {some_of(unknown)}. Use train, val or test.")
    index = ImageIndex(captions)
    listed = _one_split_each(
        (image, name) for name, path in lists.items() for image in _listed_images(as_path(path), index)
    )
    if "train" not in listed.values():
        kept = {image: split for image, split in splits.items() if split and split not in lists}
        return {image: listed.get(image) or kept.get(image, "train") for image in splits}
    if left_out := [image for image in splits if image not in listed]:
        logger.warning("%d images are in no list and are left out: %s", len(left_out), some_of(left_out))
    return {image: listed[image] for image in splits if image in listed}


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
