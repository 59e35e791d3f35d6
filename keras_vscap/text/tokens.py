"""What one step of a decoder writes: a whole word, a piece of one, or a byte."""

from typing import NamedTuple

from keras_vscap.text.scored_words import UNSPACED_CHARACTER


class Token(NamedTuple):
    spelling: str  # a lone byte above 127 is a surrogate, as `surrogateescape` makes them
    opening: str  # its spelling at the start of a caption
    is_word: bool = True
    joins_previous: bool = False  # no space before it
    joins_next: bool = False  # only in models of format 1

    @classmethod
    def of(cls, text: str, *, is_whole: bool, capitalize: bool) -> "Token":
        """`text` is as it stands inside a caption, with the space before it if there is one."""
        spelling, is_spaced = text.removeprefix(" "), text.startswith(" ")
        is_word = (is_whole and is_spaced) or bool(UNSPACED_CHARACTER.fullmatch(spelling))
        opening = spelling[:1].title() + spelling[1:] if capitalize and is_spaced else spelling
        return cls(spelling, opening, is_word, joins_previous=not is_spaced)

    @property
    def text(self) -> str:
        return self.spelling if self.joins_previous else f" {self.spelling}"

    @property
    def key(self) -> str:
        """Words that differ only in case are one attribute, and one word to a reward."""
        return self.spelling.lower()

    @property
    def starts_word(self) -> bool:
        return self.is_word or not self.joins_previous


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


NO_CLOSING = Token("", "", is_word=False, joins_previous=True)  # before the end token, in place of the full stop
# A name's slot, and the mark after it for its plural. Unicode keeps their characters out of all text.
NAME_TOKENS = (Token("\ufdd0", "\ufdd0"), Token("\ufdd1", "\ufdd1", is_word=False, joins_previous=True))
BYTES = tuple(
    Token.of(bytes([value]).decode(errors="surrogateescape"), is_whole=False, capitalize=False)
    for value in (*range(0x01, 0xC0), *range(0xC2, 0xF5))  # UTF-8 has no others
)
