"""A person's pass through the table: the order of its rows, and the saving of each answer."""

import secrets
from pathlib import Path

from tfrecords_tools.captions.caption_table import CaptionTable, TableChanged
from tfrecords_tools.captions.entries import MAX_CAPTION_CHARACTERS
from tfrecords_tools.errors import InputError, some_of

View = dict[str, object]


class Checking:
    """Goes through the rows, the least confident first. Those that were checked before lie behind the start.

    A position counts along that order. Both last until the file is read again, which changes `reading`.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.reading = secrets.randbelow(10**8)  # so that a page that outlives its server is not trusted
        self._read()

    def _read(self) -> None:
        table = CaptionTable.open(self._path)
        rows = list(table.rows())
        self._table, self._rows = table, rows
        self._done = {number for number, row in enumerate(rows) if row.image and row.is_checked}
        numbers = (number for number, row in enumerate(rows) if row.image)
        self._order = sorted(numbers, key=lambda number: (number not in self._done, rows[number].certainty))
        self.reading += 1

    def refresh(self) -> None:
        if self._table.has_changed:
            self._read()

    def photo(self, position: int) -> Path:
        return self._table.folder / self._rows[self._order[position]].image

    def accept(self, image: str, shown: tuple[str, str], typed: tuple[str, str]) -> None:
        """Saves the `typed` caption and keywords, if the photo's row still has those that were `shown`."""
        caption, keywords = (" ".join(text.split()) for text in typed)
        if max(len(caption), len(keywords)) > MAX_CAPTION_CHARACTERS:
            raise InputError(f"The text is over the limit of {MAX_CAPTION_CHARACTERS:,} characters. Shorten it.")
        own = [number for number, row in enumerate(self._rows) if row.image == image]
        same = [number for number in own if (self._rows[number].caption, self._rows[number].keywords) == shown]
        if not same:
            now = f"now reads “{self._rows[own[0]].caption}”" if own else "is gone"
            raise TableChanged(f"The table has changed, and the row of {image} {now}.")
        number = min(same, key=self._done.__contains__)  # a photo can be listed twice
        rows = self._rows.copy()
        rows[number] = rows[number]._replace(caption=caption, keywords=keywords, checked="yes")
        self._table.write(rows)
        self._rows = rows
        self._done.add(number)

    def position_of(self, image: str) -> int:
        """That of the photo's row, or the end if it has none."""
        places = (place for place, number in enumerate(self._order) if self._rows[number].image == image)
        return next(places, len(self._order))

    def view(self, start: int = 0, step: int = 1, *, unchecked: bool = False) -> View:
        """The first row from `start` on that has its photo. Past the end come the rows that are still unchecked."""
        end = len(self._order)
        left = [place for place, number in enumerate(self._order) if number not in self._done]
        if step < 0:
            positions = [*range(min(start, end - 1), -1, -1), *range(start + 1, end)]  # at the first row it stays
        elif unchecked:
            positions = [place for place in left if place >= start] + left
        else:
            positions = [*range(start, end), *left]
        view: View = {"reading": self.reading, "done": len(self._done), "total": end, "position": end}
        missing = {}
        for position in positions:
            row = self._rows[self._order[position]]
            if self.photo(position).is_file():
                view |= {"position": position, "image": row.image, "caption": row.caption, "keywords": row.keywords}
                view |= {"confidence": row.confidence, "checked": row.is_checked}
                break
            missing[row.image] = True
        return view | {"missing": some_of(missing)}
