import keras
import numpy as np
import tensorflow as tf

from keras_vscap.decoding.forcing import teacher_force
from keras_vscap.text import START
from tests.toys import affine, toy_batch, toy_model


def padded_log_probabilities(model, batch):
    """The same model the plain way: a copy of the image for each caption, and padded keras.layers.RNN."""
    count = batch["captions"].shape[1]
    captions = tf.reshape(batch["captions"], [-1, batch["captions"].shape[2]])
    features = {name: tf.repeat(batch[name], count, axis=0) for name in ("regions", "mask")}
    (regions, mean), mask = model.look(features), tf.cast(features["mask"], tf.float32)
    outputs = model.embedding(tf.pad(captions[:, :-1], [[0, 0], [1, 0]], constant_values=START))
    images = [[mean], [regions, mask, model.attributes(features)]]
    for cell, to_state, image in zip(model.cells, model.to_first_states, images, strict=True):
        state = [to_state(mean), tf.zeros_like(to_state(mean)), *image]
        outputs = keras.layers.RNN(cell, return_sequences=True)(outputs, initial_state=state)
    each = tf.gather(tf.nn.log_softmax(model.to_words(outputs)), captions, batch_dims=2)
    return tf.reshape(tf.reduce_sum(each * tf.cast(captions > 0, tf.float32), axis=1), [-1, count])


def test_packed_training_path_equals_keras_rnn_in_outputs_and_gradients():
    model = toy_model()
    batch = toy_batch(model.schema)

    def with_gradients(function):
        with tf.GradientTape() as tape:
            scores = function(batch)
        return [scores, *map(tf.convert_to_tensor, tape.gradient(scores, model.trainable_weights))]

    packed = tf.function(lambda: with_gradients(model), autograph=False)()
    for ours, plain in zip(packed, with_gradients(lambda b: padded_log_probabilities(model, b)), strict=True):
        np.testing.assert_allclose(ours, plain, atol=2e-4, rtol=1e-4)


def test_only_real_tokens_are_computed_and_attention_moves():
    model = toy_model()
    batch = toy_batch(model.schema)
    forced = teacher_force(model, model.context(batch), batch["captions"], tf.zeros([3, 2], tf.int32))
    assert len(forced.logits) == np.count_nonzero(batch["captions"])

    attention = forced.unpack(forced.notes["attention"], batch["captions"]).numpy()
    assert np.abs(attention[0, 0, 0] - attention[0, 0, 1]).max() > 1e-3
    assert not attention[1, :, :, 3].any()  # a masked region


def test_batch_statistics_ignore_masked_regions():
    quiet = {f"{name}_dropout": 0.0 for name in ("embedding", "attribute", "feature", "output")}
    model = toy_model(**quiet)
    batch = toy_batch(model.schema)
    noisy = batch | {"regions": tf.where(batch["mask"][..., None], batch["regions"], 50.0)}
    np.testing.assert_allclose(model(noisy, training=True), model(batch, training=True), atol=1e-4)


def test_tied_logits_are_products_with_the_embeddings():
    model, outputs = toy_model(tied_embedding=True), np.random.default_rng(0).normal(size=(3, 8)).astype(np.float32)
    expected = affine(model.to_words.resize, outputs) @ model.embedding.embeddings.numpy().T + model.to_words.bias
    np.testing.assert_allclose(model.logits(outputs), expected, atol=1e-5)
    assert sum(weight.shape == (10, 5) for weight in model.weights) == 1
