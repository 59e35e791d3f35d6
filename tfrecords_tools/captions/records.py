"""The one shape that every format is turned into: records, each with a value for each named column."""

import ast
import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

# Where an object keeps its text: Karpathy's sentences, Label Studio's answers, Hugging Face's images and others.
_TEXT_KEYS = ("raw", "caption", "text", "sentence", "path", "file_name", "url")
_PYTHON_STRING = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_PYTHON_STRINGS = re.compile(rf"\[(?:{_PYTHON_STRING.pattern}|nan|None|[\s,])*+\]")


class Record(NamedTuple):
    """One row of a table, or one JSON object."""

    place: str  # Such as "line 12".
    values: Mapping[str, object]
    fault: str = ""  # Why the reader could not take it apart.
    overflow: str = ""  # The last column, if it took in surplus cells.
    folder: str = ""  # What its photo's name is relative to.


class Source(NamedTuple):
    format: str
    records: list[Record]


def items_in(value: object) -> list[object]:
    """The captions or names that one value holds: itself, or those of a list or an object."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, list):
        return [item for element in value for item in items_in(element)]
    if isinstance(value, dict):
        if key := next((key for key in _TEXT_KEYS if key in value), None):
            return items_in(value[key])
        return [" ".join(map(str, value["tokens"])) if isinstance(value.get("tokens"), list) else value]
    is_blank = value is None or (isinstance(value, float) and not math.isfinite(value))  # pandas writes NaN.
    return [] if is_blank else [value]


def parse_cell(cell: str) -> object:
    """Hugging Face, pandas and Label Studio write a list into one cell as JSON, or as Python or NumPy prints it."""
    text = cell.strip()
    if text.startswith(('["', "['", "[{", '{"', "{'", "[]")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            # NumPy writes no commas, and Python would run the strings together.
            if _PYTHON_STRINGS.fullmatch(text):
                return [ast.literal_eval(string) for string in _PYTHON_STRING.findall(text)]
            return ast.literal_eval(text)
    return cell
