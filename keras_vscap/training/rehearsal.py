"""Keeps a model's predictions as they were on made-up pictures, while it learns from a few captions."""

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.decoding.contract import Decoder
from keras_vscap.decoding.forcing import Forced, teacher_force
from keras_vscap.text import FIRST_WORD
from keras_vscap.text.vocabulary import Vocabulary, known
from keras_vscap.training.memories import AT_ONCE, Memories
from keras_vscap.training.name_slots import NameSlots
from tfrecords_tools.pipeline import Batch

PICTURES, BATCH_SIZE = 1600, 48
LIKELIEST = 32  # of the old model's next tokens are stored
NAMED_SHARE, STYLED_SHARE = 0.2, 0.25  # of the pictures, so that it also goes on writing names and styles
WEIGHT = 15.0  # against the loss on the user's captions


class Rehearsal:
    """The loss is the divergence from the old model's chances for each next token, with no dropout.

    So it is 0 at the start. Training on the old model's captions alone would also teach it the made-up pictures.

    Args:
        old: The model as it was.
        vocabulary: That of the model which rehearses. It has all the old tokens.
    """

    def __init__(self, old: keras.Model, vocabulary: Vocabulary) -> None:
        schema, memories, random = old.schema, Memories.of(old, PICTURES, seed=0), np.random.default_rng(0)
        count = len(memories.captions)
        captions = known(schema.vocabulary.encode(memories.captions).to_tensor()[:, None], len(schema.vocabulary))
        styles = random.integers(1 + len(schema.styles), size=(count, 1)) * (random.random((count, 1)) < STYLED_SHARE)
        rows = {
            "regions": memories.regions,
            "mask": np.ones(memories.regions.shape[:2], bool),
            "styles": np.int32(styles),
        }
        if schema.names:
            rows["name_slot"], captions = NameSlots(schema).draw(captions, NAMED_SHARE, tf.constant([0, 0]))

        @tf.function(autograph=False)
        def likeliest(batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
            forced = _forced(old, batch)
            logits, ids = tf.math.top_k(forced.logits, min(LIKELIEST, len(schema.vocabulary)))
            return forced.unpack(tf.nn.softmax(logits), batch["captions"]), forced.unpack(ids, batch["captions"])

        batches = tf.data.Dataset.from_tensor_slices(rows | {"captions": captions}).batch(AT_ONCE)
        chances, ids = map(np.concatenate, zip(*map(likeliest, batches), strict=True))
        by_text = {token.text: number for number, token in enumerate(vocabulary.tokens, FIRST_WORD)}
        new_ids = np.array([*range(FIRST_WORD), *(by_text[token.text] for token in schema.vocabulary.tokens)], np.int32)
        rows |= {"captions": new_ids[captions], "chances": chances, "ids": new_ids[ids]}
        self._rows = {name: tf.constant(values) for name, values in rows.items()}

    def batch(self, seed: tf.Tensor, size: int = BATCH_SIZE) -> Batch:
        chosen = tf.random.stateless_uniform([size], seed, 0, self._rows["mask"].shape[0], tf.int32)
        return {name: tf.gather(values, chosen) for name, values in self._rows.items()}

    def loss(self, decoder: Decoder, seed: tf.Tensor) -> tf.Tensor:
        batch = self.batch(seed)
        forced = _forced(decoder, batch)
        chances, ids = (tf.gather_nd(batch[name], forced.places) for name in ("chances", "ids"))
        ours = tf.gather(forced.logits, ids, batch_dims=1) - tf.reduce_logsumexp(forced.logits, axis=1, keepdims=True)
        return WEIGHT * tf.reduce_mean(tf.reduce_sum(tf.math.xlogy(chances, chances) - chances * ours, axis=1))


def _forced(decoder: Decoder, batch: Batch) -> Forced:
    return teacher_force(decoder, decoder.context(batch), batch["captions"], batch["styles"], defer_gradients=True)
