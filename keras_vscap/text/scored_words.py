"""Splits captions into the words that are scored.

English comes out as from pycocoevalcap's PTBTokenizer: lower case, clitics apart, punctuation dropped.
Scripts that are written without spaces come out a character at a time, each with its marks.
"""

import itertools
import unicodedata

import regex

from keras_vscap.text import treebank

# Complex_Context is Unicode's class for Thai, Lao, Khmer, Burmese and their like.
UNSPACED_CHARACTER = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Line_Break=Complex_Context}]\p{M}*")

_PLAIN_FORMS = str.maketrans(
    {"’": "'", "\N{SOFT HYPHEN}": ""}
    | {chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~") + 1) if chr(code).isalnum()}  # Ａ, ７
)
_ENTITIES = {"&amp;": "&", "&quot;": '"', "&apos;": "'", "&lt;": " < ", "&gt;": " > ", "&nbsp;": " "}

# The two cases in which a full stop's meaning depends on what comes after the space.
_STOP_AFTER_LETTER = regex.compile(
    r"\.(?<=(?<![\w.])[A-Za-z]\.)(?=\s*$|\s+(?:A|An|The|There|This|That|These|It|He|She|They|One|Some|In|At)\s)"
)
_SPACE_BEFORE_NUMBER = regex.compile(rf"\.(?<=\b{treebank.BEFORE_A_NUMBER}\.)\s(?=\d)")


def tokenize(caption: str) -> list[str]:
    """No word holds white space of any kind, so line breaks in a caption are harmless."""
    if not caption.isascii():
        caption = unicodedata.normalize("NFC", caption).translate(_PLAIN_FORMS)
        caption = UNSPACED_CHARACTER.sub(r" \g<0> ", caption)
    if "&" in caption:
        for entity, character in _ENTITIES.items():
            caption = caption.replace(entity, character)
    caption = _SPACE_BEFORE_NUMBER.sub(".", _STOP_AFTER_LETTER.sub(" .", caption))
    return list(itertools.chain.from_iterable(map(treebank.split, caption.split())))
