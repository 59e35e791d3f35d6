"""Tidies captions and splits them into words and punctuation, in any script."""

import tensorflow as tf
import tensorflow_text as tf_text

# These scripts put no spaces between words, so each character, with its marks, counts as one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LETTERS = rf"(?:[^\P{{L}}{_UNSPACED}]|[\p{{M}}\p{{N}}])+"
_NUMBER = r"\p{N}+(?:[.,:]\p{N}+)+"
_CLITIC = r"['’]s\b"
_SPACED_WORD = rf"{_NUMBER}|{_LETTERS}(?:['’\-\x{{200c}}\x{{200d}}]{_LETTERS})*|{_CLITIC}"
_CHARACTER = r"[^\s\p{Z}\p{C}\p{P}](?:[\p{M}\x{1f3fb}-\x{1f3ff}]|\x{200d}\p{S})*"  # whole emoji too
_WORD = rf"{_SPACED_WORD}|{_CHARACTER}|[&%#@]"
_OUTER_PUNCTUATION = r"(?:(?:^| )[^\P{P}&%#@]+|[^\P{P}&%#@]+(?: |$)|[，。、！？]| )+"  # those inside a word stay
_BREAK = r"\x00\t-\r\x{85}\x{2028}\x{2029}"
_BREAKS = rf"[ {_BREAK}]{{2,}}|[{_BREAK}]"  # replacing each lone space with itself would take most of the time


def tidy(captions: tf.Tensor, *, punctuation: bool = True, pretokenized: bool = False) -> tf.Tensor:
    """The text that a model learns: NFC, on one line, with single spaces.

    `pretokenized` captions, such as Flickr's "the dog 's ball , red .", get that punctuation back on its words.
    """
    text = tf_text.normalize_utf8(tf.strings.strip(tf.strings.regex_replace(captions, _BREAKS, " ")), "NFC")
    if pretokenized:
        text = tf.strings.regex_replace(text, r" ([.,;:!?]|'s|n't)( |$)", r"\1\2")
    if not punctuation:
        text = tf.strings.strip(tf.strings.regex_replace(text, _OUTER_PUNCTUATION, " "))
    return text


def split(captions: tf.Tensor, *, punctuation: bool = True) -> tf.RaggedTensor:
    """From tidy [captions] to [captions, words and punctuation], spelled as they were."""
    unit = rf"{_WORD}|\p{{P}}" if punctuation else _WORD
    return tf_text.regex_split(captions, rf"{unit}|(?s:.)", unit)


def fold(words: tf.Tensor | tf.RaggedTensor) -> tf.Tensor | tf.RaggedTensor:
    return tf.strings.lower(words, encoding="utf-8")
