"""Finds the photo that a name stands for."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tfrecords_tools.captions import Caption
from tfrecords_tools.captions.names import CAPTION_NUMBER, is_photo_name, loose_name, photos_under, tidy_name
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import as_path

# COCO's photos are named for their ids: 000000000042.jpg, or COCO_val2014_000000000042.jpg.
_COCO_NAME = re.compile(r"(?:coco_[a-z]+\d+_)?(\d{12})")
_UPLOAD_PREFIX = re.compile(r"(?!(?:19|20)\d{6})[0-9a-f]{8}-")  # Label Studio's, which is no date.


class ImageIndex:
    """Finds a captioned image by its name, or by a shorter or looser one that fits no other."""

    def __init__(self, captions: Sequence[Caption]) -> None:
        self._ids = {caption.image: caption.image_id for caption in captions}
        self._by_alias: dict[str, set[str]] = defaultdict(set)
        for image, image_id in self._ids.items():
            for alias in self._aliases(image):
                self._by_alias[alias].add(image)
            if image_id is not None:
                self._by_alias[str(image_id)].add(image)

    def find(self, name: str) -> set[str]:
        name = tidy_name(name)
        if name in self._ids:
            return {name}
        loose = self._aliases(CAPTION_NUMBER.sub("", name))
        if found := self._by_alias.get(loose[0]):
            return found
        # The list may say more than the captions do, but train/1.jpg is never test/1.jpg.
        shorter = {image for alias in loose for image in self._by_alias.get(alias, ())}
        return {image for image in shorter if self._aliases(image)[0] in loose} or self._numbered(name)

    def _numbered(self, name: str) -> set[str]:
        """An id stands for the photo that is named for it, and one COCO name for another."""
        images = self._by_number.get(_number_in(name), set())
        return {
            image for image in images if name.isdecimal() or image.isdecimal() or _is_coco(name) and _is_coco(image)
        }

    @cached_property
    def _by_number(self) -> dict[str | None, set[str]]:
        index: dict[str | None, set[str]] = defaultdict(set)
        for image, image_id in self._ids.items():
            # A file that states an id knows better than the name does.
            number = _number_in(image) if image_id is None else _number_in(str(image_id))
            if number is not None:
                index[number].add(image)
        return index

    @staticmethod
    def _aliases(name: str) -> list[str]:
        """The name in one case and normal form, then without its folders, then without its extension."""
        parts = loose_name(name).split("/")
        tails = ["/".join(parts[start:]) for start in range(len(parts))]
        return tails + [posixpath.splitext(tail)[0] for tail in tails if is_photo_name(tail)]


def _stem(name: str) -> str:
    stem = posixpath.basename(loose_name(name))
    return posixpath.splitext(stem)[0] if is_photo_name(stem) else stem


def _is_coco(name: str) -> bool:
    return bool(_COCO_NAME.fullmatch(_stem(name)))


def _number_in(name: str) -> str | None:
    stem = _stem(name)
    digits = coco[1] if (coco := _COCO_NAME.fullmatch(stem)) else stem
    return (digits.lstrip("0") or "0") if digits.isdecimal() else None


class PhotoFolder:
    """Finds the photos that a caption file names."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = as_path(folder)
        if not self.folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the folder that holds the photos.")

    def locate(self, name: str) -> Path:
        """The file of this name, or the only one that differs in case, accent encoding or extension."""
        relative = self._inside(name)
        with suppress(OSError):  # an overlong name
            if (self.folder / relative).is_file():
                return self.folder / relative
        matches = self._by_loose_name.get(loose_name(relative)) or self._by_upload_name.get(loose_name(relative), [])
        if len(matches) > 1:
            raise InputError(f"{name} could be {some_of(matches)}. Write its name in full.")
        if not matches:
            raise InputError(f"{name} is not in {self.folder}. Check the name and the photo folder.")
        return matches[0]

    def _inside(self, name: str) -> str:
        """Judges the name alone, so that a link which the folder's owner put there still works."""
        path = Path(tidy_name(name))
        for root in (self.folder.absolute(), self.folder.resolve()) if path.is_absolute() else ():
            if path.is_relative_to(root):
                path = path.relative_to(root)
        if path.is_absolute() or ".." in path.parts:
            raise InputError(f"{name} points outside {self.folder}. Name photos relative to that folder.")
        return path.as_posix()

    @cached_property
    def photos(self) -> list[Path]:
        return photos_under(self.folder)

    @cached_property
    def _by_loose_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for photo in self.photos:
            name = loose_name(photo.relative_to(self.folder).as_posix())
            index[name].append(photo)
            index[name.rpartition(".")[0]].append(photo)
        return index

    @cached_property
    def _by_upload_name(self) -> dict[str, list[Path]]:
        """Label Studio keeps "my dog (2).jpg" as 0a1b2c3d-my_dog_2.jpg, which is read as my_dog_2.jpg."""
        index = defaultdict(list)
        for photo in self.photos:
            name = loose_name(photo.name)
            if prefix := _UPLOAD_PREFIX.match(name):
                index[name[prefix.end() :]].append(photo)
            elif photo.parent == self.folder:
                index[re.sub(r"[^-\w.]", "", name.replace(" ", "_"))].append(photo)
        return index
