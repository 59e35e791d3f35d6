"""The names of things, with the grammar that a caption needs. Loads without TensorFlow."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

EVERYDAY_NAMES = Path(__file__).with_name("everyday_names.tsv")

# Stored models number these by their places, so new ones go at the end.
ROLES = ("thing", "animal", "bird", "plant", "food", "vehicle", "worn", "instrument", "building", "place", "picture")
ANIMAL_ROLES = ("animal", "bird")
NUMBERS = ("count", "mass", "plural")  # a violin; rice; scissors
UNSAID = "unsaid"  # the role of a name that is recognised only so that no other is: people, and blank pictures
PERSON = "person"  # the kind of those that are people
SLOTS = 1 + len(ROLES) * len(NUMBERS)
MAX_NAME_BYTES = 128

_VOWEL_SOUND = re.compile(
    r"(?!U[A-Z])(?i:(?!uni[^mn]|u[bkrst][aeiou]|eu|ewe|one\b|oui)[aeiou]|hour|heir|hono|x-)|[FHLMNRSX][A-Z\d]{1,2}\b|8|1[18]\b"
)


class Name(NamedTuple):
    text: str  # as it stands inside a caption
    plural: str  # the same as `text` where it has none
    role: str = "thing"  # one of ROLES, which tells the decoder what verbs and prepositions fit; or UNSAID
    number: str = "count"
    kind: str = ""  # the wider name to say when close ones are hard to tell apart, such as "beetle"
    commonness: float = 0.0  # from 0 to 5.5. Of two names that fit alike, the more common one wins.

    @property
    def takes_an(self) -> bool:
        return article(self.text) == "an"


def article(text: str) -> str:
    return "an" if _VOWEL_SOUND.match(unicodedata.normalize("NFD", text)) else "a"


def slot_of(role: str, number: str) -> int:
    """All that a decoder is told of a name. 0 stands for no name."""
    return 0 if role == UNSAID else 1 + len(NUMBERS) * ROLES.index(role) + NUMBERS.index(number)


def word_columns(names: Sequence[Name], attributes: Sequence[str]) -> np.ndarray:
    """[names, 3]: the attributes that are a name's first word, its last, and its plural's last. They count from 1."""
    columns = {word: column for column, word in enumerate(attributes, 1)}
    words = [
        (name.text.partition(" ")[0], name.text.rpartition(" ")[2], name.plural.rpartition(" ")[2]) for name in names
    ]
    return np.array([[columns.get(word.lower(), 0) for word in three] for three in words], np.int32)


def as_letters(texts: Sequence[str], width: int = 0) -> np.ndarray:
    """uint8 [texts, bytes], padded with zeros. With no `width`, it is that of the longest."""
    rows = np.array([text.encode() for text in texts], f"S{width or ''}")
    return rows.view(np.uint8).reshape(len(texts), -1)


def everyday_names() -> tuple[Name, ...]:
    """The list that `scripts/everyday_names.py` builds."""
    return parse_names(EVERYDAY_NAMES.read_text(encoding="utf-8"))


def parse_names(table: str) -> tuple[Name, ...]:
    rows = (line.split("\t") for line in table.splitlines())
    return tuple(Name(text, plural, role, number, kind, float(rank)) for text, plural, role, number, kind, rank in rows)


def format_names(names: Sequence[Name]) -> str:
    """A line for each name, with tabs between its fields."""
    return "".join("\t".join(map(str, name)) + "\n" for name in names)


def regular_plural(text: str) -> str:
    if re.search(r"(s|x|z|ch|sh)$", text):
        return f"{text}es"
    if re.search(r"[^aeiou]y$", text):
        return f"{text[:-1]}ies"
    return f"{text}s"
