"""Recognises a table's columns by what their cells hold."""

from collections.abc import Callable

from tfrecords_tools.captions.names import split_called
from tfrecords_tools.captions.rows import Row, names_photo


def guess_columns(role: str, rows: list[Row], candidates: list[int]) -> list[int]:
    """The candidates that pass the role's strict test, or failing that its lenient one."""
    tests: dict[str, list[Callable[[str], bool]]] = {
        "image": [names_photo, is_identifier],
        "split": [_is_split],
        "caption": [_is_prose, _has_letters],
    }
    passing = ([index for index in candidates if mostly(test, rows, index)] for test in tests[role])
    return next(filter(None, passing), [])


def mostly(test: Callable[[str], bool], rows: list[Row], index: int) -> bool:
    cells = [cell for row in rows if index < len(row.cells) and (cell := row.cells[index]).strip()]
    return 2 * sum(map(test, cells)) > len(cells)


def is_identifier(cell: str) -> bool:
    return len(cell.split()) == 1 and cell.isascii() and any(map(str.isdigit, cell))


def _is_split(cell: str) -> bool:
    return bool(split_called(cell))


def _has_letters(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _is_prose(cell: str) -> bool:
    """Several words, the rest of a sentence after a comma, or a script that may have no spaces."""
    return _has_letters(cell) and (" " in cell or not cell.isascii())
