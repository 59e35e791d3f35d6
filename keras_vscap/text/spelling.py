"""From token ids to text, in ops that every export format has."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.text import END, FIRST_WORD, NAME, PAD, PLURAL
from keras_vscap.text.tokens import NAME_TOKENS, NO_CLOSING, Token, as_bytes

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
        by_id += [token._replace(spelling="", opening="") if token in NAME_TOKENS else token for token in tokens]
        self._articles = _articles(by_id)
        self._capitalizes = any(token.opening != token.spelling for token in tokens)
        forms = np.array([as_bytes(token.spelling) for token in by_id] + [as_bytes(token.opening) for token in by_id])
        self._letters = forms.view(np.uint8).reshape(len(forms), -1).astype(np.int32)  # [2 × tokens, bytes]
        self._takes_space = np.array([not token.joins_previous for token in by_id], np.int32)
        self._gives_space = np.array([not token.joins_next for token in by_id], np.int32)
        self._no_closing = FIRST_WORD + tokens.index(NO_CLOSING) if NO_CLOSING in tokens else -1
        first_bytes = self._letters[: len(by_id), 0]
        is_lone = (first_bytes > 127) & (np.char.str_len(forms[: len(by_id)]) == 1)
        self._lone_bytes = first_bytes * is_lone

    def __call__(
        self,
        tokens: tf.Tensor,
        names: tf.Tensor | None = None,
        articles: tf.Tensor | None = None,
        restart_step: tf.Tensor | int = 0,
    ) -> tf.Tensor:
        """From ids [captions, length] to uint8 rows whose non-zero bytes are valid UTF-8.

        `names` [captions, 2, bytes] has the singular and the plural for each caption's slot. `articles` says
        whether it follows "a" (0), "an" (1) or "some" (2).
        The token at `restart_step` opens a sentence, as the first one does.
        """
        if names is not None:
            fitting = tf.gather(self._articles, 3 * tokens + tf.expand_dims(articles, 1))
            tokens = tf.where(_shifted(tokens, -1) == NAME, fitting, tokens)
        previous = _shifted(tokens, 1)
        spaces = ord(" ") * tf.gather(self._gives_space, previous) * tf.gather(self._takes_space, tokens)
        is_silent = ((tokens == END) & (previous == self._no_closing)) | _is_stray(tf.gather(self._lone_bytes, tokens))
        tokens = tf.where(is_silent, PAD, tokens)
        steps = tf.range(keras.ops.shape(tokens)[1])
        opens = tf.cast((steps == 0) | (steps == restart_step), tf.int32)
        forms = tokens + len(self._takes_space) * opens
        parts = [tf.expand_dims(spaces, 2), tf.gather(self._letters, forms)]
        text = tf.concat(parts if names is None else [*parts, self._in_slots(tokens, names, opens)], axis=2)
        return tf.cast(tf.reshape(text, [-1, keras.ops.shape(tokens)[1] * text.shape[2]]), tf.uint8)

    def _in_slots(self, tokens: tf.Tensor, names: tf.Tensor, opens: tf.Tensor) -> tf.Tensor:
        """Each name's letters at its slot, and zeros elsewhere: [captions, length, bytes]."""
        first_letters = names[:, :, :1]
        is_small = (first_letters >= ord("a")) & (first_letters <= ord("z"))
        capitals = first_letters - (ord("a") - ord("A")) * self._capitalizes * tf.cast(is_small, tf.int32)
        openings = tf.concat([capitals, names[:, :, 1:]], axis=2)
        forms = tf.concat([names, openings, tf.zeros_like(names)], axis=1)  # [captions, 6, bytes]

        count = keras.ops.shape(tokens)[0]
        form = tf.cast(_shifted(tokens, -1) == PLURAL, tf.int32) + 2 * opens
        rows = tf.where(tokens == NAME, form, 4) + 6 * tf.expand_dims(tf.range(count), 1)
        return tf.gather(tf.reshape(forms, [-1, names.shape[2]]), rows)


def _articles(by_id: Sequence[Token]) -> np.ndarray:
    """By 3 × id + the next word's article: the token to write. Only "a" and "an" change."""
    ids = {token.text: number for number, token in enumerate(by_id)}
    table = np.repeat(np.arange(len(by_id), dtype=np.int32)[:, None], 3, axis=1)
    for a, an, some in ((" a", " an", " some"), (" A", " An", " Some")):
        if a in ids and an in ids:
            table[[ids[a], ids[an]]] = ids[a], ids[an], ids.get(some, ids[a])
    return table.ravel()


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
