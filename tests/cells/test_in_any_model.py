"""The public cells as their users meet them."""

import re
import textwrap

import keras
import numpy as np
import pytest

from keras_vscap import CoupledCell, CoupledEncoder, SemanticCell, VisualCell
from keras_vscap.cells import base, hadamard
from tests.cells.equations import scramble

PUBLIC = [VisualCell, SemanticCell, CoupledCell, CoupledEncoder, base.SplitCell, hadamard.nearest_words]
PUBLIC += [hadamard.Bind, hadamard.Unbind, hadamard.BindSegments, hadamard.UnbindSegments]


def stacked():
    """A model with every cell, and a batch for it."""
    shapes = [(4, 3), (4,), (6,), (7, 6), (7,), (9,)]
    inputs = words, start, mean, *image = [keras.Input(shape) for shape in shapes]
    x = CoupledEncoder(4, 4, merge="weighted", return_sequences=True)(keras.layers.Masking()(words))
    x = keras.layers.RNN(VisualCell(4, 6), return_sequences=True)(x, initial_state=[start, start, mean])
    x = keras.layers.RNN(SemanticCell(4, 6, 9, 5), return_sequences=True)(x, initial_state=[start, start, *image])
    batch = [np.random.default_rng(0).normal(size=(2, *shape)).astype("f") for shape in shapes]
    batch[0][1, 2:], batch[4] = 0, np.float32(np.arange(7) < [[7], [3]])
    return keras.Model(inputs, keras.layers.RNN(CoupledCell(9, 3, "gru"))(x)), batch


def test_a_training_step_follows_the_gradient_of_finite_differences():
    (model, batch), targets = stacked(), np.ones((2, 9), "f")
    before = scramble(model).get_weights()
    model.compile(keras.optimizers.SGD(1.0), "mse")
    model.train_on_batch(batch, targets)
    gradients = [old - new for old, new in zip(before, model.get_weights(), strict=True)]

    def loss_with(number, change):
        model.set_weights([old + change if place == number else old for place, old in enumerate(before)])
        return np.mean(np.square(np.float64(model.predict_on_batch(batch)) - targets))

    for number, (weight, gradient) in enumerate(zip(model.weights, gradients, strict=True)):
        step = 0.01 * gradient / np.linalg.norm(gradient)
        slope = (loss_with(number, step) - loss_with(number, -step)) / 0.02
        assert slope == pytest.approx(np.linalg.norm(gradient), rel=0.02, abs=1e-5), weight.path


def test_weights_have_names_from_the_papers_and_gates_start_as_they_should():
    model, _ = stacked()
    weights = {weight.path: weight.numpy() for weight in model.weights}
    assert len(weights) == len(model.weights) and not any("dense" in path for path in weights)
    assert any(path.endswith("attention_keys/kernel") for path in weights)
    biases = [values for path, values in weights.items() if path.endswith("lstm/input_to_gates/bias")]
    np.testing.assert_array_equal(biases, [np.repeat([0, 1, 0, 0], 4)] * 2)


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_the_example_gives_what_it_says(public):
    example = textwrap.dedent(re.search(r"```python\n(.*?) *```", public.__doc__, re.DOTALL)[1])
    *lines, last = example.strip().splitlines()
    names = vars(base) | {part.__name__: part for part in PUBLIC}
    exec("\n".join(lines), names)
    result = np.array(eval(last, names))
    assert str(list(result.shape) if result.ndim > 1 else result.tolist()) == last.partition("  # ")[2]
