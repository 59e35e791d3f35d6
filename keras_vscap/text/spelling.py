"""From token ids to text, in ops that every export format has."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.text import END, FIRST_WORD, PAD
from keras_vscap.text.tokens import NO_CLOSING, Token, as_bytes

# By a character's first byte: how many bytes it has, and the range of its second (Unicode, table 3-7).
_FIRST = np.arange(256)
_LENGTH = np.select([_FIRST >= 0xF0, _FIRST >= 0xE0, _FIRST >= 0xC2], [4, 3, 2]).astype(np.int32)
_LOWEST = np.select([_FIRST == 0xE0, _FIRST == 0xF0], [0xA0, 0x90], 0x80).astype(np.int32)
_HIGHEST = np.select([_FIRST == 0xED, _FIRST == 0xF4], [0x9F, 0x8F], 0xBF).astype(np.int32)


class Speller:
    """The end token writes the `closing`, so a full stop costs no step."""

    def __init__(self, tokens: Sequence[Token], closing: str) -> None:
        silent = NO_CLOSING._replace(joins_next=True)
        by_id = [silent._replace(spelling=closing if number == END else "") for number in range(FIRST_WORD)]
        by_id += tokens
        forms = np.array([as_bytes(token.spelling) for token in by_id] + [as_bytes(token.opening) for token in by_id])
        self._letters = forms.view(np.uint8).reshape(len(forms), -1).astype(np.int32)  # [2 × tokens, bytes]
        self._takes_space = np.array([not token.joins_previous for token in by_id], np.int32)
        self._gives_space = np.array([not token.joins_next for token in by_id], np.int32)
        self._no_closing = by_id.index(NO_CLOSING) if NO_CLOSING in by_id else -1
        first_bytes = self._letters[: len(by_id), 0]
        is_lone = (first_bytes > 127) & (np.char.str_len(forms[: len(by_id)]) == 1)
        self._lone_bytes = first_bytes * is_lone

    def __call__(self, tokens: tf.Tensor) -> tf.Tensor:
        """From ids [captions, length] to uint8 rows whose non-zero bytes are valid UTF-8."""
        previous = _shifted(tokens, 1)
        spaces = ord(" ") * tf.gather(self._gives_space, previous) * tf.gather(self._takes_space, tokens)
        is_silent = ((tokens == END) & (previous == self._no_closing)) | _is_stray(tf.gather(self._lone_bytes, tokens))
        tokens = tf.where(is_silent, PAD, tokens)
        forms = tf.concat([tokens[:, :1] + len(self._takes_space), tokens[:, 1:]], axis=1)
        text = tf.concat([tf.expand_dims(spaces, 2), tf.gather(self._letters, forms)], axis=2)
        return tf.cast(tf.reshape(text, [-1, keras.ops.shape(tokens)[1] * text.shape[2]]), tf.uint8)


def as_strings(spelled: tf.Tensor) -> tf.Tensor:
    """From uint8 [..., bytes] to strings [...]. TFLite and ONNX cannot run this."""
    letters = [b"", *(bytes([value]) for value in range(1, 256))]
    return tf.strings.reduce_join(tf.gather(letters, tf.cast(spelled, tf.int32)), axis=-1)


def _is_stray(values: tf.Tensor) -> tf.Tensor:
    """True for the bytes that are no part of a whole character. 0 stands for a token that is whole itself."""
    length, second = tf.gather(_LENGTH, values), _shifted(values, -1)
    is_whole = (second >= tf.gather(_LOWEST, values)) & (second <= tf.gather(_HIGHEST, values))
    for place in (2, 3):
        later = _shifted(values, -place)
        is_whole &= (length <= place) | ((later >= 0x80) & (later <= 0xBF))
    length *= tf.cast(is_whole, tf.int32)
    is_stray = (values > 0) & (length == 0)
    for place in (1, 2, 3):
        is_stray &= _shifted(length, place) <= place
    return is_stray


def _shifted(values: tf.Tensor, places: int) -> tf.Tensor:
    """Moves each row to the right, and fills it with zeros."""
    padded = tf.pad(values, [[0, 0], [max(places, 0), max(-places, 0)]])
    return padded[:, :-places] if places > 0 else padded[:, -places:]
