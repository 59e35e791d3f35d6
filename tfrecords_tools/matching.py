"""Finds the photo that a name stands for."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tfrecords_tools.captions import Caption
from tfrecords_tools.captions.names import CAPTION_NUMBER, is_photo_name, loose_name, photos_under, tidy_name
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import as_path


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
        return {image for image in shorter if self._aliases(image)[0] in loose}

    @staticmethod
    def _aliases(name: str) -> list[str]:
        """The name in one case and normal form, then without its folders, then without its extension."""
        parts = loose_name(name).split("/")
        tails = ["/".join(parts[start:]) for start in range(len(parts))]
        return tails + [posixpath.splitext(tail)[0] for tail in tails if is_photo_name(tail)]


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
        matches = self._by_loose_name.get(loose_name(relative), [])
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
    def _by_loose_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for photo in photos_under(self.folder):
            name = loose_name(photo.relative_to(self.folder).as_posix())
            index[name].append(photo)
            index[name.rpartition(".")[0]].append(photo)
        return index
