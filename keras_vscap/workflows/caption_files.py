"""Writes new captions to a table, or beside their photos."""

import itertools
import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from keras_vscap.decoding.options import Candidate
from keras_vscap.workflows.growing_table import GrowingTable
from tfrecords_tools.captions.caption_table import TableRow
from tfrecords_tools.captions.names import is_photo_name
from tfrecords_tools.errors import some_of
from tfrecords_tools.files import PathLike, check_outputs, write_text

logger = logging.getLogger(__name__)


class CaptionFiles:
    """Checks every output when it is made. Inside `with`, call `add` for each photo of `to_caption`.

    Args:
        photos: All that were asked for.
        table: The table to write or add to, if any.
        txt: Whether to write a .txt file beside each photo.
        overwrite: Whether to replace .txt files and unchecked rows.
        inputs: The other files that must not be replaced.
        least_confidence: A caption with less gets no .txt file, unless a person has checked it.
        setup: Stands for the model and its options in the table.
    """

    def __init__(
        self,
        photos: Sequence[Path],
        *,
        table: Path | None,
        txt: bool,
        overwrite: bool,
        inputs: Iterable[PathLike | None],
        least_confidence: float,
        setup: str,
    ) -> None:
        self._overwrite, self._least_confidence = overwrite, least_confidence
        self._sidecars: dict[Path, Path] = {}  # those that may be written, by photo
        self._kept: list[str] = []
        listing_of = lru_cache(64)(_Listing.of)
        for photo in photos if txt else []:
            name, exists = listing_of(photo.parent).sidecar(photo, overwrite=overwrite)
            if exists and not overwrite:
                self._kept.append(str(photo.with_name(name)))
            else:
                self._sidecars[photo] = photo.with_name(name)
        check_outputs([*self._sidecars.values(), table], inputs=itertools.chain(photos, inputs), overwrite=True)

        self._replaced: list[Path] = []
        self._unsure: list[Path] = []
        self._from_table: list[tuple[Path, TableRow]] = []
        self._table = GrowingTable(table, setup, overwrite=overwrite) if table else None
        if self._table:
            self.to_caption = self._table.sort_out(photos, on_kept=self._note_row)
        else:
            self.to_caption = list(self._sidecars if txt else photos)

    def add(self, photo: Path, caption: Candidate) -> None:
        if self._table:
            self._table.add(photo, caption)
        self._write_txt(photo, caption.text, caption.confidence)

    def __enter__(self) -> Self:
        if self._kept:
            logger.warning(
                "Skipped %d existing .txt (%s). --overwrite would replace them, and lose any edits in them.",
                *(len(self._kept), some_of(self._kept, 3)),
            )
        for photo, row in self._from_table:
            self._write_txt(photo, row.caption, None if row.is_checked else row.certainty)
        return self

    def __exit__(self, *_: object) -> None:
        if self._table:
            self._table.save()
        if self._replaced:
            logger.warning("Replaced %d .txt (%s).", len(self._replaced), some_of(self._replaced, 3))
        if self._unsure:
            logger.warning(
                "Wrote no .txt for unsure captions (%d). Add --min-confidence 0 to write them.", len(self._unsure)
            )
        if old := list(filter(os.path.lexists, self._unsure)):
            logger.warning("%d old .txt stay beside unsure photos (%s).", len(old), some_of(old, 3))

    def _note_row(self, photo: Path, row: TableRow) -> None:
        if photo in self._sidecars and row.caption.strip():
            self._from_table.append((photo, row))

    def _write_txt(self, photo: Path, text: str, confidence: float | None) -> None:
        if not (sidecar := self._sidecars.pop(photo, None)):
            return
        if confidence is not None and confidence < self._least_confidence:
            self._unsure.append(sidecar)
            return
        existed = os.path.lexists(sidecar)
        if existed and not self._overwrite:  # someone has written it since the command began
            return
        write_text(sidecar, text + "\n", overwrite=self._overwrite)
        if existed:
            self._replaced.append(sidecar)


class _Listing(NamedTuple):
    """What one folder holds, as far as it decides the names of .txt files."""

    texts: dict[str, str]  # each .txt file's name, by its stem
    photos: Counter[str]  # how many have each stem, in any case

    @classmethod
    def of(cls, folder: Path) -> "_Listing":
        listing = cls({}, Counter())
        for name in sorted(os.listdir(folder)):  # noqa: PTH208, since paths are slow for a large library
            stem, _, extension = name.rpartition(".")
            if extension.lower() == "txt":
                listing.texts[stem] = name
            elif is_photo_name(name):
                listing.photos[stem.casefold()] += 1
        return listing

    def sidecar(self, photo: Path, *, overwrite: bool) -> tuple[str, bool]:
        """Its .txt file's name, and whether that exists. Photos that share a stem get a.jpg.txt and a.png.txt."""
        is_shared = self.photos[photo.stem.casefold()] > 1
        stems = [photo.name] if is_shared and overwrite else [photo.name, photo.stem]
        if present := [self.texts[stem] for stem in stems if stem in self.texts]:
            return present[0], True
        return f"{photo.name if is_shared else photo.stem}.txt", False
