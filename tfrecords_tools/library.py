"""Searches a user's folders for photos, and says what it had to leave out."""

import logging
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tfrecords_tools.captions.names import UNREAD_SUFFIXES, files_under, is_photo_name, report_unreadable
from tfrecords_tools.files import PathLike

logger = logging.getLogger(__name__)


class Library(NamedTuple):
    photos: list[Path]
    unreadable: list[str]  # folders

    @classmethod
    def search(cls, paths: Iterable[PathLike]) -> "Library":
        """Files as they are given, and for each folder the photos anywhere in it, sorted."""
        photos: list[Path] = []
        errors: list[OSError] = []
        unread: Counter[str] = Counter()
        for path in map(Path, paths):
            if not path.is_dir():
                photos.append(path)
                continue
            for file in files_under(path, on_error=errors.append):
                if is_photo_name(file.name):
                    photos.append(file)
                elif (suffix := file.suffix.lower()) in UNREAD_SUFFIXES:
                    unread[suffix] += 1
        for error in errors:
            report_unreadable(error)
        if unread:
            kinds = ", ".join(f"{count} {suffix}" for suffix, count in unread.most_common())
            logger.warning(
                "Skipped %d photos of kinds that are not read (%s). Export them as JPEG.", unread.total(), kinds
            )
        return cls(photos, [str(error.filename) for error in errors])
