"""Writes new captions to a table, or beside their photos."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import replacing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def sidecars_of(photos: Sequence[Path]) -> dict[Path, Path]:
    owners: dict[Path, Path] = {}
    for photo in photos:
        if (owner := owners.setdefault(photo.with_suffix(".txt"), photo)) != photo:
            raise InputError(f"{owner} and {photo} would share one .txt file. Rename one, or use --csv.")
    return {photo: sidecar for sidecar, photo in owners.items()}


def check_unwritten(paths: Sequence[Path], overwrite: bool) -> None:
    """Run before the work, since the files may hold someone's own captions."""
    if homeless := [path for path in paths if not path.parent.is_dir()]:
        raise InputError(f"There is no folder {homeless[0].parent} to write {homeless[0].name} in.")
    if not overwrite and (present := [path for path in paths if path.exists()]):
        raise InputError(f"{some_of(present)} would be replaced. Choose another name, or add --overwrite.")


def write_table(path: Path, captions: Mapping[Path, str]) -> None:
    # The byte-order mark tells a spreadsheet that this is UTF-8.
    with replacing(path) as draft, draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = ([_inert(str(photo)), _inert(text)] for photo, text in captions.items())
        csv.writer(file).writerows([["image", "caption"], *rows])


def _inert(cell: str) -> str:
    """Keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell
