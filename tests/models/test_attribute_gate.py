"""The path from attributes to their words, its hints, and what region 0 keeps apart."""

import numpy as np
import pytest
import tensorflow as tf

from keras_vscap import CRUR, VSCRUR, VSLSTM
from keras_vscap.cells.attribute_gate import hinted
from keras_vscap.decoding.forcing import teacher_force
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.layers.normalization import Standardization
from keras_vscap.text import END, FIRST_WORD
from keras_vscap.training.objectives import draw_hints
from tests.toys import sigmoid, toy_batch, toy_model


@pytest.mark.parametrize("family", [VSLSTM, VSCRUR])
def test_the_bonuses_follow_their_equation(family):
    model = toy_model(family)
    batch = toy_batch(model.schema, images=1, captions=1)
    batch["attributes"] = attributes = tf.constant([[1, 0, 0.5, 0.9, 0.01, 0.2]])
    captions = tf.constant([[[6, 4, 6, END]]])  # says attributes 2 and 0

    def logits(gate_biases):
        model.cells[-1].gates.set_weights([0 * model.cells[-1].gates.kernel.numpy(), np.array(gate_biases)])
        return teacher_force(model, model.context(batch), captions, tf.zeros([1, 1], tf.int32)).logits.numpy()

    detector, chances = model.detector, attributes.numpy()[0, 2:]
    usual = 1 - (1 - sigmoid(detector.whole.bias.numpy())) * (1 - sigmoid(detector.evidence.bias.numpy())) ** 3
    usual = np.minimum(usual[2:], 0.99)
    expected = np.zeros((4, 10))
    expected[:, FIRST_WORD:] = 0.5 * np.array([16, -200, *np.log(chances / (1 - chances) * (1 / usual - 1))])
    expected[1:, 6] = expected[2:, 4] = 0
    expected[:2, END] = -sigmoid(1.0) * (16 - 8)
    np.testing.assert_allclose(logits([0.0, 1.0]) - logits([-99.0, -99.0]), expected, atol=1e-3)


def test_hints_are_true_of_every_caption_that_is_kept():
    random, ids = np.random.default_rng(0), np.array([9, 0, 5, 7], np.int32)  # one attribute has no token
    captions = random.integers(FIRST_WORD, 14, (2000, 3, 4), np.int32)
    columns = np.array([0, 0, 0, 0, 0, 3, 0, 4, 0, 1], np.int32)
    hints, kept = (part.numpy() for part in draw_hints(tf.constant(captions), columns, 4, 0.3, tf.constant([1, 2])))
    says = (captions[..., None] == ids).any(axis=2)  # [images, captions, attributes]
    is_raised, is_lowered = (hints == 1).any(axis=1), (hints < 0).any(axis=1)
    assert (is_raised.mean(), is_lowered.mean()) == pytest.approx((0.3, 0.3), abs=0.04)
    np.testing.assert_array_equal(kept.any(axis=2), (says & (hints == 1)[:, None]).any(axis=2) | ~is_raised[:, None])
    np.testing.assert_array_equal((hints < 0)[is_lowered], ~says.any(axis=1)[is_lowered])
    assert kept.any(axis=(1, 2)).all()

    given = hinted(np.full(hints.shape, 0.5, np.float32), hints).numpy()
    np.testing.assert_array_equal((given == 0).sum(axis=1), is_lowered)
    np.testing.assert_array_equal(given == 1, hints == 1)


def test_region_0_is_standardised_apart():
    regions = np.random.default_rng(0).normal(size=(500, 4, 6)).astype(np.float32)
    regions[:, 0] = 0.1 * regions[:, 0] + 7
    layer = Standardization(6)
    layer.adapt(regions[:, 0], regions[:, 1:].reshape(-1, 6))
    np.testing.assert_allclose(np.mean(layer(regions), axis=0), 0, atol=0.15)
    np.testing.assert_allclose(np.std(layer(regions), axis=0), 1, atol=0.1)


@pytest.mark.parametrize("family", [VSLSTM, CRUR])
@pytest.mark.parametrize("share", [0.5, 1.0])
def test_only_a_model_that_never_saw_a_grid_passes_it_over(family, share):
    model = toy_model(family, grid_dropout=share)
    batch = toy_batch(model.schema)
    alone = batch | {name: batch[name][:, :1] for name in ("regions", "mask")}
    assert np.allclose(model(batch), model(alone), atol=1e-4) == (share == 1)
    hidden = ~model.visible({"mask": tf.ones([2000, 3], tf.bool)}, training=True)["mask"].numpy()
    np.testing.assert_allclose(hidden.mean(axis=0), [0, share, share], atol=0.04)


@pytest.mark.parametrize("family", [VSLSTM, VSCRUR, CRUR])
def test_a_stored_model_that_lacks_the_newer_settings_is_built_as_it_was(family):
    before = family.Settings.as_stored({})
    old = toy_model(family, **before)
    config = old.get_config()
    config["settings"] = {name: value for name, value in config["settings"].items() if name not in before}
    opened = family.from_config(config)
    opened.set_weights(old.get_weights())
    batch = toy_batch(old.schema)
    assert opened.settings == old.settings != toy_model(family).settings
    assert opened.decode(batch, DecodingOptions()) == old.decode(batch, DecodingOptions())
