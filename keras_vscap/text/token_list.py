"""A vocabulary's tokens and limits, without the TensorFlow ops that read and write text."""

import unicodedata
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from keras_vscap.text import FIRST_WORD
from keras_vscap.text.tokens import NAME_TOKENS, NO_CLOSING, Token, as_bytes

MAX_LENGTH, MAX_TOKENS = 256, 1024  # of a caption, in words and in tokens
OPENING = "\u0100"  # marks a caption's start, among bytes that stand as Latin-1


@dataclass(frozen=True)
class TokenList:
    tokens: tuple[Token, ...]  # ids from FIRST_WORD on
    max_length: int  # words in a caption
    spare_tokens: int = 0  # how many more tokens than words a caption has room for
    closing: str = ""  # what the end token writes
    punctuation: bool = True
    pretokenized: bool = False

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        stored = replace(cls(**config), tokens=tuple(Token(*token) for token in config["tokens"]))
        if not 0 < stored.max_length <= stored.max_tokens <= MAX_TOKENS:
            raise ValueError("its captions' length is out of range")
        return stored

    def get_config(self) -> dict[str, Any]:
        return asdict(replace(self, tokens=())) | {"tokens": [list(token) for token in self.tokens]}

    def __len__(self) -> int:
        return FIRST_WORD + len(self.tokens)

    @property
    def max_tokens(self) -> int:
        return self.max_length + self.spare_tokens

    @cached_property
    def ids(self) -> dict[str, int]:
        """Each whole word's id, by its key. Of several spellings, the most frequent one's."""
        ids: dict[str, int] = {}
        for number, token in enumerate(self.tokens, FIRST_WORD):
            if token.is_word:
                ids.setdefault(token.key, number)
        return ids

    @cached_property
    def is_lossless(self) -> bool:
        """False for a model of format 1, which has whole words only."""
        return NO_CLOSING in self.tokens

    @property
    def has_name_slot(self) -> bool:
        return self.tokens[: len(NAME_TOKENS)] == NAME_TOKENS

    @cached_property
    def starts_word(self) -> np.ndarray:
        """1 or 0, by id."""
        return np.array([0, 0, 0, 1] + [token.starts_word for token in self.tokens], np.int32)

    def places_among(self, words: Sequence[str]) -> np.ndarray:
        """By id: the place of the token's word in `words`, counted from 1. It is 0 for all other tokens."""
        places = {word: place for place, word in enumerate(words, 1)}
        found = [places.get(token.key, 0) if token.is_word else 0 for token in self.tokens]
        return np.array([0] * FIRST_WORD + found, np.int32)

    @cached_property
    def by_bytes(self) -> dict[str, int]:
        """Each token's id, by its bytes as Latin-1: as it stands inside a caption, and after `OPENING`."""
        entries = {}
        for number, token in reversed(list(enumerate(self.tokens, FIRST_WORD))):  # the more frequent one wins
            entries[_latin(token.text)] = number
            entries[OPENING + _latin(token.opening)] = number
        entries.pop("", None)
        entries.pop(OPENING, None)
        return entries

    def longest_matches(self, text: str, *, is_opening: bool) -> list[int] | None:
        """The ids of a few typed words, as `Vocabulary.encode` chooses them. None if they cannot be spelled."""
        rest, ids = OPENING * is_opening + _latin(unicodedata.normalize("NFC", text)), []
        while rest:
            end = next((end for end in range(len(rest), 0, -1) if rest[:end] in self.by_bytes), None)
            if end is None:
                return None
            ids.append(self.by_bytes[rest[:end]])
            rest = rest[end:]
        return ids


def _latin(text: str) -> str:
    """As Latin-1 each byte is a character, so a match can fall back on single bytes."""
    return as_bytes(text).decode("latin-1")
