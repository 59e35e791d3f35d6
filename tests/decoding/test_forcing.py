import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_vscap.cells.base import SplitCell, Step, linear
from keras_vscap.decoding.forcing import teacher_force
from keras_vscap.text import START
from keras_vscap.workflows.train_config import PAPERS_PARTS
from tests.cells.equations import affine, scramble
from tests.toys import toy_batch, toy_model

NO_TOP_STATE = {"semantic_cell": False, "attribute_gate": False}


def padded_log_probabilities(model, batch):
    """The same model the plain way: a copy of the image for each caption, and padded keras.layers.RNN."""
    count = batch["captions"].shape[1]
    captions = tf.reshape(batch["captions"], [-1, batch["captions"].shape[2]])
    features = {name: tf.repeat(batch[name], count, axis=0) for name in ("regions", "mask")}
    (regions, mean), mask = model.encode_regions(features), tf.cast(features["mask"], tf.float32)
    outputs = model.embedding_gain * model.embedding(tf.pad(captions[:, :-1], [[0, 0], [1, 0]], constant_values=START))
    images = [[mean], [regions, mask, model.attributes(features)]]
    for level, (cell, image) in enumerate(zip(model.cells, images, strict=True)):
        state = cell.start(model.to_first_states[level](mean)) if cell.recurrent_count else ()
        outputs = keras.layers.RNN(cell, return_sequences=True)(outputs, initial_state=[*state, *image])
    each = tf.gather(tf.nn.log_softmax(model.to_words(outputs)), captions, batch_dims=2)
    return tf.reshape(tf.reduce_sum(each * tf.cast(captions > 0, tf.float32), axis=1), [-1, count])


def force(model, batch, defer=True):
    return teacher_force(
        model, model.context(batch), batch["captions"], tf.zeros([3, 2], tf.int32), defer_gradients=defer
    )


class OwnCell(SplitCell):
    """Takes the visual cell's place. `use` says how it calls its layers, one of them twice."""

    def __init__(self, use):
        super().__init__([8], [7], 8)
        self.use = use
        self.from_word, self.from_mean = linear(self, 5, 8), linear(self, 7, 8)
        self.recurrent = linear(self, 8, 8, bias=True, activation="tanh")

    def remember(self, mean):
        return {"mean": mean}

    def project(self, inputs, memory, rows):
        return self.from_word(inputs)

    def recur(self, projected, state, memory, rows):
        image = rows.spread(self.from_mean(memory["mean"]))  # on a row for each image, not for each caption
        hidden = self.use(rows, self.recurrent, projected + image + self.use(rows, self.recurrent, state[0]))
        return Step(hidden, (hidden,), {})


def with_own_cell(use):
    model = toy_model(**NO_TOP_STATE)
    model.cells[0] = scramble(OwnCell(use))
    return model


MODELS = {
    "the paper's parts": lambda: toy_model(**PAPERS_PARTS),
    "a residual path": lambda: toy_model(attribute_gate=False),
    "no state on top": lambda: toy_model(**NO_TOP_STATE),
    "own cell, plain calls": lambda: with_own_cell(lambda rows, layer, x: layer(x)),
    "own cell, rows.apply": lambda: with_own_cell(lambda rows, layer, x: rows.apply(layer, x)),
}


@pytest.mark.parametrize("kind", MODELS)
def test_packed_training_path_equals_keras_rnn_in_outputs_and_gradients(kind):
    model = MODELS[kind]()
    batch = toy_batch(model.schema)
    weights = [weight for weight in model.trainable_weights if "own" not in kind or "visual_cell" not in weight.path]

    def with_gradients(function):
        with tf.GradientTape() as tape:
            scores = function(batch)
        return [scores, *map(tf.convert_to_tensor, tape.gradient(scores, weights))]

    packed = tf.function(
        lambda: with_gradients(lambda b: force(model, b).log_probabilities(b["captions"])), autograph=False
    )()
    for ours, plain in zip(packed, with_gradients(lambda b: padded_log_probabilities(model, b)), strict=True):
        np.testing.assert_allclose(ours, plain, atol=2e-4, rtol=1e-4)


def test_a_cell_that_misuses_rows_apply_is_told():
    calls = itertools.count()
    model = with_own_cell(lambda rows, layer, x: rows.apply(layer, x) if next(calls) < 2 else layer(x))
    with pytest.raises(ValueError, match="OwnCell.recur must give rows.apply the same layers"):
        force(model, toy_batch(model.schema))
    model = with_own_cell(lambda rows, layer, x: x + rows.apply(layer, x[:1]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="needs_a_row_for_each_caption"):
        force(model, toy_batch(model.schema))


@pytest.mark.parametrize("defer", [False, True])
def test_only_a_cell_with_state_loops_and_only_deferring_adds_to_the_graph(defer):
    model = toy_model(**NO_TOP_STATE)
    batch = toy_batch(model.schema)
    graph = tf.function(lambda: force(model, batch, defer).logits, autograph=False).get_concrete_function().graph
    ops = [op.type for op in graph.get_operations()]
    assert sum(op.endswith("While") for op in ops) == 1
    assert ("IdentityN" in ops) == defer  # what tf.custom_gradient leaves


def test_only_real_tokens_are_computed_and_attention_moves():
    model = toy_model()
    batch = toy_batch(model.schema)
    forced = force(model, batch)
    assert len(forced.logits) == np.count_nonzero(batch["captions"])

    attention = forced.unpack(forced.notes["attention"], batch["captions"]).numpy()
    assert np.abs(attention[0, 0, 0] - attention[0, 0, 1]).max() > 1e-3
    assert not attention[1, :, :, 3].any()  # a masked region


def test_batch_statistics_ignore_masked_regions():
    quiet = {f"{name}_dropout": 0.0 for name in ("embedding", "attribute", "feature", "output")}
    model = toy_model(batch_norm=True, **quiet)
    batch = toy_batch(model.schema)
    noisy = batch | {"regions": tf.where(batch["mask"][..., None], batch["regions"], 50.0)}
    np.testing.assert_allclose(model(noisy, training=True), model(batch, training=True), atol=1e-4)


def test_tied_logits_are_products_with_the_embeddings():
    model, outputs = toy_model(attribute_gate=False), np.random.default_rng(0).normal(size=(3, 8)).astype(np.float32)
    expected = affine(model.to_words.resize, outputs) @ model.embedding.embeddings.numpy().T + model.to_words.bias
    np.testing.assert_allclose(model.logits(outputs), expected, atol=1e-5)
    assert sum(weight.shape == (10, 5) for weight in model.weights) == 1
