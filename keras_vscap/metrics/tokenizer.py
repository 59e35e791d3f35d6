"""Splits captions into the words that are scored.

English comes out as from pycocoevalcap's PTBTokenizer: lower case, clitics apart, punctuation dropped.
Scripts that are written without spaces come out a character at a time.
"""

import unicodedata
from functools import lru_cache

import regex

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Line_Break=Complex_Context}]"
_LETTER = rf"[[\p{{L}}\p{{M}}\u200c\u200d]--{_UNSPACED}]"
_ALNUM = rf"[{_LETTER}\d]"
_CLITIC = r"'(?i:[smd]|re|ve|ll)"
_PART = rf"(?:[dDoOlL]'{_ALNUM})?{_ALNUM}+"
_RULES = [
    regex.compile(rule, regex.V1)
    for rule in (
        rf"(?P<word>{_LETTER}+)(?i:n't)",
        rf"{_CLITIC}(?![A-Za-z])|(?i:n't)",
        rf"{_PART}(?:[-_/]{_PART})*",
        r"[-+]?\d*(?:[.:,]\d+)+",
        r"\X",
    )
]
_DROPPED = regex.compile(r"[\p{P}\p{C}`]+")


def tokenize(caption: str) -> list[str]:
    return [word for chunk in unicodedata.normalize("NFC", caption).split() for word in _split(chunk)]


@lru_cache(maxsize=1 << 16)
def _split(chunk: str) -> tuple[str, ...]:
    words, start = [], 0
    while start < len(chunk):
        match = max(filter(None, (rule.match(chunk, start) for rule in _RULES)), key=lambda m: m.end())
        word = match.groupdict().get("word") or match[0]
        start += len(word)
        words.append(word.lower())
    return tuple(word for word in words if not _DROPPED.fullmatch(word))
