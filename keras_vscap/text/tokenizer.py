"""Splits captions into tokens, in any script."""

import tensorflow as tf
import tensorflow_text as tf_text

# These scripts put no spaces between words, so each character, with its marks, is a token.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LETTERS = rf"(?:[^\P{{L}}{_UNSPACED}]|[\p{{M}}\p{{N}}])+"
_NUMBER = r"\p{N}+(?:[.,:]\p{N}+)+"
_CLITIC = r"['’]s\b"  # as in "the dog 's ball"
_SPACED_WORD = rf"{_NUMBER}|{_LETTERS}(?:['’\-\x{{200c}}\x{{200d}}]{_LETTERS})*|{_CLITIC}"
_CHARACTER = r"[^\s\p{Z}\p{C}\p{P}](?:[\p{M}\x{1f3fb}-\x{1f3ff}]|\x{200d}\p{S})*"  # whole emoji too
_WORD = rf"{_SPACED_WORD}|{_CHARACTER}|[&%#@]"


def split(captions: tf.Tensor, *, punctuation: bool) -> tf.RaggedTensor:
    """From [captions] to [captions, tokens], spelled as they were."""
    token = rf"{_WORD}|\p{{P}}" if punctuation else _WORD
    text = tf.strings.regex_replace(captions, r"\x00", " ")  # the splitter would stop at it
    return tf_text.regex_split(tf_text.normalize_utf8(text, "NFC"), rf"{token}|(?s:.)", token)


def fold(tokens: tf.Tensor | tf.RaggedTensor) -> tf.Tensor | tf.RaggedTensor:
    """The form that is looked up: tokens that differ only in case are one word."""
    return tf.strings.lower(tokens, encoding="utf-8")


def stands_apart(tokens: tf.Tensor) -> tf.Tensor:
    """True for words of scripts that use spaces. Other tokens may touch their neighbours."""
    return tf.strings.regex_full_match(tokens, _SPACED_WORD)
