"""Writes new captions to a table, or beside their photos."""

import csv
import itertools
import json
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from keras_vscap.decoding.options import Candidate
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import PathLike, check_outputs, replacing, write_text

logger = logging.getLogger(__name__)

COLUMNS = ("image", "caption", "confidence")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
TXT_SPELLINGS = ["".join(letters) for letters in itertools.product(".", "tT", "xX", "tT")]


class CaptionFiles:
    """Checks every output when it is made. Inside `with`, call `add` for each photo of `to_caption`.

    A photo that has a .txt file is skipped. A table lists every photo, though, and only with the model's captions,
    so an interrupted run leaves its rows in a hidden file for the next one with the same `settings`.
    """

    def __init__(
        self,
        photos: Sequence[Path],
        *,
        table: Path | None,
        txt: bool,
        overwrite: bool,
        inputs: Iterable[PathLike | None],
        settings: str,
    ) -> None:
        sidecars = _sidecars_of(photos) if txt else {}
        self._kept = {photo: file for photo, file in sidecars.items() if not overwrite and os.path.lexists(file)}
        self._sidecars = {photo: file for photo, file in sidecars.items() if photo not in self._kept}
        check_outputs([*self._sidecars.values(), table], inputs=itertools.chain(photos, inputs), overwrite=overwrite)
        self._table, self._overwrite, self._settings = table, overwrite, settings
        self._progress = table.with_name(f".{table.name}.progress") if table and txt else None
        earlier = self._earlier_rows()
        self._rows = {photo: earlier.get(str(photo)) if photo in self._kept else None for photo in photos}
        self.to_caption = [
            photo for photo in photos if photo not in self._kept or (table and self._rows[photo] is None)
        ]

    def add(self, photo: Path, caption: Candidate, *, txt: bool) -> None:
        """Without `txt`, the caption goes only into the table, where its confidence stands beside it."""
        self._rows[photo] = [caption.text, "" if caption.confidence is None else f"{caption.confidence:.3f}"]
        if txt and (sidecar := self._sidecars.pop(photo, None)):
            write_text(sidecar, caption.text + "\n", overwrite=self._overwrite)

    def __enter__(self) -> Self:
        if self._kept:
            names = some_of(self._kept.values(), 3)
            logger.warning("Skipped %d existing .txt (%s). Add --overwrite to replace them.", len(self._kept), names)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        rows = {str(photo): cells for photo, cells in self._rows.items() if cells is not None}
        if failure and self._progress and rows:
            write_text(self._progress, json.dumps({self._settings: rows}))
        elif not failure and self._table and rows:
            _write_table(self._table, rows, overwrite=self._overwrite)
            if self._progress:
                self._progress.unlink(missing_ok=True)

    def _earlier_rows(self) -> dict[str, list[str]]:
        with suppress(FileNotFoundError, ValueError, KeyError):
            if self._progress:
                return json.loads(self._progress.read_bytes())[self._settings]
        return {}


def _sidecars_of(photos: Sequence[Path]) -> dict[Path, Path]:
    owners: dict[Path, Path] = {}
    for photo in photos:
        spellings = [photo.with_suffix(suffix) for suffix in TXT_SPELLINGS]
        sidecar = next(filter(os.path.lexists, spellings), spellings[0])
        if (owner := owners.setdefault(sidecar, photo)) != photo:
            raise InputError(f"{owner} and {photo} would share one .txt file. Rename one, or use --csv.")
    return {photo: sidecar for sidecar, photo in owners.items()}


def _write_table(path: Path, rows: Mapping[str, list[str]], *, overwrite: bool) -> None:
    # The byte-order mark tells a spreadsheet that this is UTF-8.
    with (
        replacing(path, overwrite=overwrite) as draft,
        draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        csv.writer(file).writerows([COLUMNS, *(map(_inert, [image, *cells]) for image, cells in rows.items())])


def _inert(cell: str) -> str:
    """Keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell
