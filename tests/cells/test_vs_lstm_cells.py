"""The cells inside keras.layers.RNN, against the paper's equations in NumPy."""

import keras
import numpy as np
import pytest

from keras_vscap.cells.semantic import AttentionOnlyCell, SemanticCell
from keras_vscap.cells.units import UNITS
from keras_vscap.cells.visual import VisualCell
from tests.cells.equations import affine, lstm, scramble, sigmoid, softmax

RANDOM = np.random.default_rng(0)
INPUTS, HIDDEN, CARRY, MEAN, REGIONS, ATTRIBUTES = (
    RANDOM.normal(size=shape).astype(np.float32) for shape in [(2, 5, 3), (2, 4), (2, 4), (2, 6), (2, 7, 6), (2, 9)]
)
MASK = np.float32(np.arange(7) < np.array([[7], [3]]))


def run(cell, states):
    cell.build((None, 3))
    return np.array(keras.layers.RNN(scramble(cell), return_sequences=True)(INPUTS, initial_state=states))


def gated_attention(layer, visual, semantic, image):
    regions = REGIONS[image, MASK[image] > 0]
    query = affine(layer.visual_query, visual) + (0 if semantic is None else affine(layer.state_query, semantic))
    weights = softmax(np.array([affine(layer.score, np.tanh(query + affine(layer.keys, v)))[0] for v in regions]))
    attended = weights @ regions
    gate = sigmoid(np.concatenate([affine(layer.visual_gate, visual), affine(layer.region_gate, attended)]))
    w8 = np.concatenate([layer.from_visual.kernel.numpy(), layer.from_region.kernel.numpy()])
    return (gate * np.concatenate([visual, attended])) @ w8 + affine(layer.from_attributes, ATTRIBUTES[image])


def test_visual_cell():
    cell = VisualCell(4, 6)
    outputs, hidden, carry = run(cell, [HIDDEN, CARRY, MEAN]), HIDDEN, CARRY
    for step in range(5):
        incoming = affine(cell.from_word, INPUTS[:, step]) + affine(cell.from_mean, MEAN)
        hidden, carry = lstm(incoming + affine(cell.lstm.recurrent, hidden), carry)
        np.testing.assert_allclose(outputs[:, step], hidden, atol=1e-5)


def test_semantic_cell():
    cell = SemanticCell(4, 6, 9, attention_size=5)
    outputs = run(cell, [HIDDEN, CARRY, REGIONS, MASK, ATTRIBUTES])
    for image in range(2):
        hidden, carry = HIDDEN[image], CARRY[image]
        for step in range(5):
            attended = gated_attention(cell.attention, INPUTS[image, step], hidden, image)
            hidden, carry = lstm(affine(cell.to_gates, attended) + affine(cell.lstm.recurrent, hidden), carry)
            np.testing.assert_allclose(outputs[image, step], hidden, atol=1e-5)


def test_the_layer_that_replaces_the_semantic_cell():
    cell = AttentionOnlyCell(4, 6, 9, attention_size=5)
    outputs = run(cell, [REGIONS, MASK, ATTRIBUTES])
    for image, step in np.ndindex(2, 5):
        expected = np.tanh(gated_attention(cell.attention, INPUTS[image, step], None, image))
        np.testing.assert_allclose(outputs[image, step], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "stock"),
    [("rnn", keras.layers.SimpleRNNCell), ("lstm", keras.layers.LSTMCell), ("gru", keras.layers.GRUCell)],
)
def test_units_equal_keras_cells(kind, stock):
    unit, cell = scramble(UNITS[kind](4)), stock(4, use_bias=False)
    cell.build((None, 3))
    cell.recurrent_kernel.assign(unit.recurrent.kernel)
    state = (HIDDEN, CARRY)[: unit.state_count]
    _, expected = cell(INPUTS[:, 0], list(state))
    np.testing.assert_allclose(unit.step(INPUTS[:, 0] @ cell.kernel.numpy(), state), expected, atol=1e-5)


def test_cells_save_inside_a_functional_model(tmp_path):
    inputs = [keras.Input(values.shape[1:]) for values in (INPUTS, HIDDEN, MEAN, REGIONS, MASK, ATTRIBUTES)]
    words, start, mean, *image = inputs
    visual = keras.layers.RNN(VisualCell(4, 6), return_sequences=True)(words, initial_state=[start, start, mean])
    model = keras.Model(
        inputs, keras.layers.RNN(SemanticCell(4, 6, 9, 5))(visual, initial_state=[start, start, *image])
    )
    model.save(tmp_path / "cells.keras")
    values = [INPUTS, HIDDEN, MEAN, REGIONS, MASK, ATTRIBUTES]
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "cells.keras")(values), model(values))
