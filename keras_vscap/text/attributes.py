"""Chooses the words that the attribute detector looks for."""

import re

from keras_vscap.text.token_list import TokenList

# Other languages' function words stay in. The detector finds them everywhere, which does no harm.
ENGLISH_FUNCTION_WORDS = frozenset(
    """
    a an the this that these those some any each every another other both all no not 's
    i you he she it we they me him her us them my your his its our their who whom whose which what there
    is are was were be been being am has have had do does did can could will would may might should
    and or but nor so if as than then while when where because very also just too
    of in on at to for from by with without into onto upon about off out up down
    """.split()  # noqa: SIM905
)


def is_content_word(key: str) -> bool:
    return key not in ENGLISH_FUNCTION_WORDS and any(map(str.isalnum, key))


def attribute_words(vocabulary: TokenList, count: int) -> tuple[str, ...]:
    keys = list(vocabulary.ids)
    content = [key for key in keys if is_content_word(key)]
    return tuple((content or keys)[:count])


def says_twice(caption: str) -> bool:
    """Whether an English caption repeats a word other than a function word."""
    content = [word for word in re.findall(r"\w\w+", caption.lower()) if is_content_word(word)]
    return len(set(content)) < len(content)
