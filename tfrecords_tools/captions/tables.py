"""Reads CSV and its kin. A Flickr token file is a table too, with "#0" after each name."""

import ast
import json
from collections.abc import Iterator
from contextlib import suppress

from tfrecords_tools.captions.columns import Columns
from tfrecords_tools.captions.entries import Entry, Fault, Source
from tfrecords_tools.captions.layout import Layout, find_layout
from tfrecords_tools.captions.names import CAPTION_NUMBER
from tfrecords_tools.captions.rows import Row, split_rows
from tfrecords_tools.errors import some_of

FORMATS = {",": "CSV", "\t": "TSV", ";": "semicolon table", "|": "pipe table"}


def read_table(text: str, columns: Columns) -> Source:
    layout = find_layout(text, columns)

    def body() -> Iterator[Row]:
        return (row for row in split_rows(text, layout.separator) if row.line >= layout.first_line)

    first_names = next((row.cells[layout.image : layout.image + 1] for row in body()), [])
    numbered = any(CAPTION_NUMBER.search(name.strip()) for name in first_names)
    looked_for = (
        f"photo names in column {layout.names[layout.image]} and captions in column "
        f"{some_of(layout.names[index] for index in layout.captions)}, separated by {layout.separator!r}"
    )
    entries = (entry for row in body() for entry in _entries(row, layout, numbered))
    return Source("Flickr tokens" if numbered else FORMATS[layout.separator], looked_for, entries)


def _entries(row: Row, layout: Layout, numbered: bool) -> Iterator[Entry | Fault]:
    place, cells, width = f"line {row.line}", row.cells, len(layout.names)
    surplus = len(cells) > width and any(map(str.strip, cells[width:]))
    if surplus and layout.captions == [width - 1]:
        # A caption at the end of the row can only have meant its unquoted separators as text.
        cells = [*cells[: width - 1], layout.separator.join(cells[width - 1 :]).rstrip(layout.separator)]
    elif surplus or len(cells) <= max(layout.image, layout.captions[0]):
        line = layout.separator.join(cells)[:80]
        yield Fault(place, f"expected {width} cells but found {len(cells)} in {line!r}")
        return
    cells = cells + [""] * (width - len(cells))
    image = cells[layout.image].strip()
    texts = [cells[index] for index in layout.captions]
    if image == layout.names[layout.image] and texts[0].strip() == layout.names[layout.captions[0]]:
        return  # Files that were joined end to end repeat their header.
    if numbered:
        image = CAPTION_NUMBER.sub("", image)
    split = None if layout.split is None else cells[layout.split]
    style = None if layout.style is None else cells[layout.style]
    for text in [text for cell in texts for text in _captions_in(cell.strip())] or [""]:
        yield Entry(place, image, text, split, style)


def _captions_in(cell: str) -> list[object]:
    """Hugging Face and pandas write all of a photo's captions into one cell, as a JSON or Python list."""
    if cell.startswith(('["', "['")) and cell.endswith(('"]', "']")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(cell)
    return [cell] if cell else []
