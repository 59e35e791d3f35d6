"""When two pieces of text say the same words. Loads without TensorFlow."""

import unicodedata

import regex

from keras_vscap.text.scored_words import UNSPACED_CHARACTER

# What makes a word longer: a letter, mark or digit of a script that puts spaces between its words.
LETTER = rf"(?:(?!{UNSPACED_CHARACTER.pattern})[\p{{L}}\p{{M}}\p{{N}}])"
_GAPS = regex.compile(r"[\s\p{Cc}\p{Pd}]+")  # "hot-dog" says "hot dog"
_WHOLE_BY_ITSELF = regex.compile(rf"(?!{LETTER})\S[\u3099\u309a]?")  # with the voicing mark that NFD takes off a kana


def folded(text: str) -> str:
    """In no case, with one space wherever a word ends. The parts of a text can be folded one by one."""
    caseless = unicodedata.normalize("NFD", text.upper().casefold())  # `upper` joins Turkish ı to I
    plain = caseless.replace("i\N{COMBINING DOT ABOVE}", "i").replace("’", "'")
    return _GAPS.sub(" ", _WHOLE_BY_ITSELF.sub(r" \g<0> ", plain))


def whole(phrase: str) -> str:
    """What to look for in folded text, so that "man" is found in "Man's" but not in "many" or "woman"."""
    return folded(f" {phrase} ")


def says(text: str, phrase: str) -> bool:
    return whole(phrase) in whole(text)
