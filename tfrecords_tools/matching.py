"""Finds the photo that a name stands for."""

import logging
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from tfrecords_tools.captions import Caption
from tfrecords_tools.captions.names import CAPTION_NUMBER, is_photo_name, is_url, loose_name, photos_under, tidy_name
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import as_path

logger = logging.getLogger(__name__)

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
        parts = loose_name(_without_query(name)).split("/")
        tails = ["/".join(parts[start:]) for start in range(len(parts))]
        return tails + [posixpath.splitext(tail)[0] for tail in tails if is_photo_name(tail)]


def _without_query(name: str) -> str:
    """A photo's address without its scheme and a query such as ?v=17. Any other name stays as it is."""
    path = unquote(re.split("[?#]", name.partition("://")[2])[0]) if is_url(name) else ""
    return path if is_photo_name(path) else name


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

    def with_own_names(self, captions: Sequence[Caption]) -> list[Caption]:
        """The captions, with names as `own_names` gives them."""
        names = self.own_names([caption.image for caption in captions])
        return [caption._replace(image=name) for caption in captions for name in names[caption.image]]

    def own_names(self, cells: Sequence[str]) -> dict[str, list[str]]:
        """What each cell names inside this folder. A gallery names several photos, and any other cell one.

        An address or a path that leads to this folder loses its start. A cell that fits nothing stays as it is.
        """
        parts = {cell: self._gallery(cell) for cell in dict.fromkeys(cells)}
        inside = {part: self._shortened(part) for own in parts.values() for part in own}
        addresses = defaultdict(set)
        for url in filter(is_url, inside):
            addresses[inside[url]].add(_without_query(url))
        if shared := {name for name, paths in addresses.items() if len(paths) > 1}:
            logger.warning("Several addresses end in %s, so they find no photo. Keep their folders.", some_of(shared))
            inside |= {url: url for url in filter(is_url, inside) if inside[url] in shared}
        return {cell: list(dict.fromkeys(inside[part] for part in own)) for cell, own in parts.items()}

    def _gallery(self, cell: str) -> list[str]:
        parts = [part.strip() for part in re.split(r"[,;|\n]", cell) if part.strip()]
        is_list = len(parts) > 1 and all(is_photo_name(_without_query(part)) for part in parts)
        return parts if is_list and not self._has(cell) else [cell]

    def _shortened(self, name: str) -> str:
        if is_url(name):
            parts = _without_query(name).split("/")
            return next(filter(self._has, ("/".join(parts[start:]) for start in range(len(parts)))), name)
        for start in self._own_paths:
            if name.startswith(start) and self._has(rest := name.removeprefix(start)):
                if self._has(name):
                    raise InputError(
                        f"{name} could be {self.folder / name} or {self.folder / rest}. "
                        f"If it is the second, give the folder that holds {start}"
                    )
                return rest
        return name

    def _has(self, name: str) -> bool:
        try:
            return bool(self.locate(name))
        except InputError:
            return False

    @cached_property
    def _own_paths(self) -> list[str]:
        """The ways to this folder from those above it: "photos/", "trip/photos/" and so on."""
        parts = Path(os.path.normpath(self.folder.absolute())).parts[1:]
        return ["/".join(parts[start:]) + "/" for start in range(len(parts))]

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
