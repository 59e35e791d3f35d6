import keras
import numpy as np
import pytest

from keras_vscap import VSLSTM, load_model, train
from keras_vscap.utils.devices import has_bfloat16
from tests.conftest import SMALL
from tests.toys import NO_DROPOUT, scramble, toy_batch, toy_schema


@pytest.mark.skipif(not has_bfloat16(), reason="without those instructions, a product has twice the rounding error")
def test_a_step_with_bfloat16_matmuls_is_near_the_float32_one_and_only_training_has_them():
    def step(bfloat16):
        keras.utils.set_random_seed(0)
        model = VSLSTM(toy_schema(words=300), **NO_DROPOUT)  # at its own sizes, since small products stay float32
        scramble(model.detector)
        batch, before = toy_batch(model.schema), [weight.numpy() for weight in model.trainable_weights]
        model.compile(keras.optimizers.SGD(1.0), bfloat16=bfloat16)
        loss = model.test_on_batch(batch)
        model.train_on_batch(batch)
        return loss, [old - new.numpy() for old, new in zip(before, model.trainable_weights, strict=True)]

    (loss, gradients), (exact_loss, exact) = step(True), step(False)
    errors = [
        np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) for ours, theirs in zip(gradients, exact, strict=True)
    ]
    assert loss == pytest.approx(exact_loss, rel=1e-6)
    assert 1e-4 < np.median(errors) < 0.01 and max(errors) < 0.05  # bfloat16 has under three digits


@pytest.mark.slow
def test_a_runs_precision_reaches_the_attribute_detector(data, tmp_path, monkeypatch):
    monkeypatch.setattr("keras_vscap.layers.attribute_detector.LEAST_KERNEL", 1)

    def fitted(precision, is_supported):
        monkeypatch.setattr("keras_vscap.utils.devices.has_bfloat16", lambda: is_supported)
        out = tmp_path / f"{precision}-{is_supported}"
        train(data, out, epochs=1, precision=precision, **SMALL)
        return load_model(out).detector.evidence.kernel.numpy()

    exact = fitted("auto", is_supported=False)
    assert np.abs(fitted("float32", is_supported=True) - exact).max() < 1e-6
    assert np.abs(fitted("auto", is_supported=True) - exact).max() > 1e-5
