"""Plain Keras programs."""

import subprocess
import sys
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_vscap
from keras_vscap import VSLSTM, CaptionDataset, CaptionScores
from keras_vscap.layers.attribute_detector import AttributeDetector, noisy_or_gradient
from tests.conftest import SMALL
from tests.toys import affine, scramble, sigmoid, toy_model
from tfrecords_tools.errors import InputError


@pytest.mark.slow
def test_fit_with_stock_parts_then_load_in_a_fresh_process(data, pictures, tmp_path):
    keras.utils.set_random_seed(1)
    dataset = CaptionDataset(data)
    model = VSLSTM.for_dataset(dataset, **SMALL)
    detector = model.detector.get_weights()
    model.compile(optimizer=keras.optimizers.RMSprop(0.01))
    callbacks = [
        CaptionScores(dataset),
        keras.callbacks.ModelCheckpoint(tmp_path / "best.keras", "val_CIDEr", save_best_only=True, mode="max"),
        keras.callbacks.TensorBoard(tmp_path / "logs"),
        keras.callbacks.EarlyStopping(patience=5),
    ]
    batches = dataset.batches("train")
    history = model.fit(
        batches, validation_data=dataset.batches("val"), epochs=4, callbacks=callbacks, verbose=0
    ).history
    assert history["val_loss"][-1] < min(history["val_loss"][0], 0.25) and max(history["val_BLEU-4"]) > 80
    assert list(tmp_path.glob("logs/train/events*"))
    assert all(map(np.array_equal, detector, model.detector.get_weights()))

    code = "import sys, keras, keras_vscap\n"
    code += "print(*keras.saving.load_model(sys.argv[1]).caption(sys.argv[2:]))"
    command = [sys.executable, "-c", code, tmp_path / "best.keras", pictures / "photos/test0.png"]
    assert subprocess.check_output(command, text=True) == "A red ball on snow\n"

    with pytest.raises(InputError, match="another vocabulary"):
        model.fit(CaptionDataset(data, max_words=5).batches("train"), verbose=0)


def test_the_detector_is_a_noisy_or():
    detector = scramble(AttributeDetector(6, 3))
    regions, mask = np.random.default_rng(0).normal(size=(1, 4, 6)).astype("f"), np.array([[True] * 3 + [False]])
    whole, *others = detector.normalize(regions).numpy()[0, :3]
    each = sigmoid(np.array([affine(detector.whole, whole), *affine(detector.evidence, np.array(others))]))
    np.testing.assert_allclose(detector.probabilities(regions, mask)[0], 1 - np.prod(1 - each, axis=0), atol=1e-6)


def test_the_detectors_gradient_is_that_of_its_cross_entropy_and_survives_extremes():
    logits, used = tf.random.stateless_normal([1, 4, 3], [1, 2]), tf.constant([[1.0, 0.0, 1.0]])
    mask = tf.constant([[True] * 3 + [False]])
    with tf.GradientTape() as tape:
        tape.watch(logits)
        absent = tf.reduce_prod(tf.sigmoid(-logits[:, :3]), axis=1)
        loss = -tf.math.log(tf.where(used == 1, 1 - absent, absent))
    np.testing.assert_allclose(noisy_or_gradient(used, logits, mask), tape.gradient(loss, logits), atol=1e-5)
    for extreme in (-1e4, 1e4):
        assert np.isfinite(noisy_or_gradient(used, logits + extreme, mask)).all()


def test_keras_habits_work_or_say_what_to_call(run, data):
    model = keras_vscap.Captioner.from_preset(run)
    assert isinstance(model, VSLSTM) and VSLSTM.from_preset("mobile").styles
    with pytest.raises(InputError, match="not a CRUR"):
        keras_vscap.CRUR.from_preset(run)
    with pytest.raises(InputError, match=r"model.generate\(pixels\)"):
        model(np.zeros((1, 32, 32, 3), np.uint8))

    styled = toy_model(schema=replace(model.schema, styles=("simple",)), styles=True)
    styled.compile("adam")
    with pytest.raises(InputError, match="schema=model.schema"):
        styled.fit(CaptionDataset(data, max_words=5).batches("train"), verbose=0)
