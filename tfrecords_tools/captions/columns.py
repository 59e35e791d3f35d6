"""Chooses the columns that hold the photo, the caption, the split and the style, for every format."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from tfrecords_tools.captions.names import is_identifier, is_url, names_photo, split_called
from tfrecords_tools.captions.records import Record, items_in
from tfrecords_tools.errors import InputError, some_of

logger = logging.getLogger(__name__)

MAX_COLUMNS = 1000
SAMPLE_CELLS = 200

# These patterns match a name's `plain` form.
_ANSWER = "response|answer|output|completion|assistant"
_TRUTH = "gt.*|.*gt|(?!pred|gen).*(truth|reference|gold|target|actual|true|human|original|expected).*|refs?"
_QUESTION = ".*(prompt|question|instruction|query).*"
_RESULT = ".*(pred|generat|hypothes|candidate|output|response|result).*|hyps?|res|(gen|model)(caption|text|answer)s?"
_ABOUT = "labels?|nbest|tags|keywords|model|system|dataset|.*(name|time|date)"
_MAYBE_CAPTION = f"{_TRUTH}|prompt|labels?|comment|annotations?"
# For each role, from the most telling names to the least.
USUAL_NAMES = {
    "image": [
        "(image|img)?filenames?",
        "(image|img|photo)names?",
        "(image|img|photo)(path|file)s?",
        "images?|img|photo|picture",
        "file|filepath|path",
        "(image|img|photo)id",
    ],
    "caption": [
        "captions?|imagecaption|captiontext",
        f"texts?|txt|sentences?|raw|description|(image)?alttext|conversations?|messages|{_ANSWER}",
    ],
    "split": ["split", "subset|partition"],
    "style": ["style"],
    "image_id": ["cocoid", "imageid"],
}


@dataclass(frozen=True)
class Columns:
    """Names the columns, or JSON keys, that are not found by themselves.

    Args:
        image: The column of photo names. Each of these can also be a column's number, from "1".
        caption: The column of captions.
        split: The column that says train, val or test.
        style: The column of style names.

    Example:
        ```python
        read_captions("katalog.csv", Columns(image="Datei", caption="Beschreibung"))
        ```
    """

    image: str | None = None
    caption: str | None = None
    split: str | None = None
    style: str | None = None


def plain(name: str) -> str:
    """A column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


@lru_cache(maxsize=4096)
def usual_rank(role: str, name: str) -> int | None:
    """How well a name suggests the role, with 0 for the best."""
    key = _series(name) if role == "caption" else plain(name)
    return next((rank for rank, pattern in enumerate(USUAL_NAMES[role]) if re.fullmatch(pattern, key)), None)


def is_known(name: str, columns: Columns) -> bool:
    """Whether this is a name that a header would have."""
    is_usual = any(usual_rank(role, name) is not None for role in ("image", "caption"))
    is_given = any(plain(name) == plain(given) != "" for given in vars(columns).values() if given)
    return is_usual or is_given or _is_like("prompt|label|comment", name)


class ColumnChooser:
    """Goes by the options, then by the columns' names, then by what they hold. A tie is an error, never a guess."""

    def __init__(self, records: Sequence[Record], columns: Columns, *, results: bool) -> None:
        self._records, self._columns, self._results = records, columns, results
        self._shapes = list(dict.fromkeys(tuple(record.values) for record in records))
        self.names = list(dict.fromkeys(name for shape in self._shapes for name in shape))
        if len(self.names) > MAX_COLUMNS:
            raise InputError(f"there are over {MAX_COLUMNS:,} columns. Check that this is a caption file.")

    def choose(self) -> dict[str, list[str]]:
        """Each role's columns. There are several for caption_1, caption_2, or where records differ in their keys."""
        roles = {role: self._given(role) for role in USUAL_NAMES}

        def free() -> list[str]:
            return [name for name in self.names if not any(name in taken for taken in roles.values())]

        roles["image_id"] = self._usual("image_id", self.names)[:1]
        for role in ("image", "split", "style"):
            roles[role] = roles[role] or self._usual(role, [*free(), *roles["image_id"]])
        roles["image"] = roles["image"] or self._holding(free(), names_photo, is_url, is_identifier)
        roles["image"] = roles["image"] or [name for name in free() if plain(name) in ("name", "id", "key")]
        roles["split"] = roles["split"] or self._holding(free(), split_called)
        self._check("image", roles["image"])
        if not roles["caption"] and self._results:
            roles["caption"] = self._result(free())
        roles["caption"] = roles["caption"] or self._caption(free(), roles["image"])
        self._check("caption", roles["caption"])
        for role in ("split", "style"):
            if self._results:
                roles[role] = []  # The references say these.
            elif roles[role]:
                self._check(role, roles[role])
        return roles

    def _given(self, role: str) -> list[str]:
        if (wanted := getattr(self._columns, role, None)) is None:
            return []
        found = [name for name in self.names if name == wanted]
        found = found or [name for name in self.names if plain(name) == plain(wanted) != ""]
        found = found or [name for number, name in enumerate(self.names, 1) if str(number) == wanted]
        if not found:
            raise InputError(f"--{role}-column {wanted} is not among the columns: {some_of(self.names, 20)}.")
        return found

    def _usual(self, role: str, names: Sequence[str]) -> list[str]:
        """The columns with a usual name that are never beside one with a better name."""
        ranks = {name: rank for name in names if (rank := usual_rank(role, name)) is not None}
        beaten = set()
        for shape in self._shapes:
            present = {name: ranks[name] for name in shape if name in ranks}
            beaten |= {name for name, rank in present.items() if rank > min(present.values())}
        return [name for name in ranks if name not in beaten]

    def _caption(self, names: list[str], images: list[str]) -> list[str]:
        names = [name for name in names if not _is_like(_ANSWER, name) or self._mostly(_is_words, name)]
        varied = [name for name in names if self._varies(name)] if self._varies(*images) else names
        usual = self._usual("caption", varied)
        if len(set(map(_series, usual))) > 1:
            return self._most_varied(usual)
        if usual:
            rivals = self._holding([name for name in varied if _is_like(_MAYBE_CAPTION, name)], _is_prose)
            return usual + rivals if rivals and usual[0] not in self._most_varied(usual + rivals) else usual
        guessed = self._most_varied(self._holding(varied, _is_prose, _is_words))
        if likely := [name for name in guessed if _is_like(_MAYBE_CAPTION, name)]:
            return likely
        named = self._usual("caption", names)
        if guessed and not named:
            if len(guessed) == 1 and not guessed[0].isdecimal():
                logger.warning("Taking column %r as the caption.", guessed[0])
            return guessed
        constant = named or self._holding(names, _is_prose, _is_words)
        if constant and (guessed or _is_like(_QUESTION, constant[0])):
            raise InputError(
                f"column {constant[0]} says the same for every photo, so it holds no captions.\n"
                f"Choose among {some_of(self.names, 20)} with --caption-column."
            )
        if constant and not self._results and self._sample(constant[0]):  # The file has no other text.
            logger.warning("Every photo has the same caption, so a model would learn nothing else.")
        return constant

    def _result(self, names: list[str]) -> list[str]:
        """A system's output, which is often saved beside the prompt and the ground truth."""
        made = [name for name in names if _is_like(_RESULT, name) and not _is_like(f"{_TRUTH}|{_QUESTION}", name)]
        if prose := [name for name in made if self._mostly(_is_prose, name) or not self._sample(name)]:
            return [name for name in prose if self._varies(name)] or prose
        names = [name for name in names if not _is_like(f"{_TRUTH}|{_QUESTION}|{_ABOUT}", name)]
        rivals = self._usual("caption", names) + self._holding(made, _is_words) + self._holding(names, _is_prose)
        return list(dict.fromkeys(rivals))

    def _check(self, role: str, found: list[str]) -> None:
        if not found:
            raise InputError(
                f"found no {role} among the columns {some_of((name[:60] for name in self.names), 20)}.\n"
                f"Give each photo's name and caption a column or key, or choose one with --{role}-column."
            )
        is_series = len(set(map(_series, found))) == 1 and _series(found[0])
        if role == "caption" and is_series and not self._results:
            return
        if any(len(set(found).intersection(shape)) > 1 for shape in self._shapes):
            raise InputError(
                f"the {role} could be in any of the columns {some_of(found)}. Choose one with --{role}-column."
            )

    def _holding(self, names: list[str], *tests: Callable[[str], object]) -> list[str]:
        """The columns that pass the first test that any of them passes."""
        passing = ([name for name in names if self._mostly(test, name)] for test in tests)
        return next(filter(None, passing), [])

    def _most_varied(self, names: list[str]) -> list[str]:
        """Prompts and class names repeat far more than captions do."""
        shares = {name: len(set(cells)) / len(cells) for name in names if (cells := self._sample(name))}
        return [name for name, share in shares.items() if 2 * share > max(shares.values())]

    def _mostly(self, test: Callable[[str], object], name: str) -> bool:
        cells = self._sample(name)
        return 2 * sum(1 for cell in cells if test(cell)) > len(cells)

    def _varies(self, *names: str) -> bool:
        """Whether any two records differ in these columns, apart from empty cells, case and a full stop."""
        cells = (items_in([record.values.get(name) for name in names]) for record in self._records)
        rows = (" ".join(map(str, items)).casefold().rstrip(". ").split() for items in cells)
        filled = filter(None, rows)
        first = next(filled, None)
        second = next(filled, None)  # One value alone is not yet a constant.
        return first != second or any(row != first for row in filled)

    def _sample(self, name: str) -> list[str]:
        items = (item for record in self._records for item in items_in(record.values.get(name)))
        cells = (str(item) for item in items if type(item) in (str, int, float))
        return list(islice(filter(str.strip, cells), SAMPLE_CELLS))


def _series(name: str) -> str:
    return plain(name).rstrip("0123456789")


def _is_like(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(pattern, _series(name)))


def _is_words(cell: str) -> bool:
    cell = cell.strip()
    is_other = is_identifier(cell) or is_url(cell) or cell.lower() in ("true", "false")
    return any(map(str.isalpha, cell)) and not is_other and not names_photo(cell)


def _is_prose(cell: str) -> bool:
    """Several words, the rest of a sentence after a comma, or a script that may have no spaces."""
    return _is_words(cell) and (" " in cell or not cell.isascii())
