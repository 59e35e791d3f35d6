import itertools

import keras
import numpy as np
import pytest

from keras_vscap import CoupledCell, CoupledEncoder
from keras_vscap.cells.merges import TensorProduct
from tests.cells.equations import affine, lstm, scramble, sigmoid
from tfrecords_tools.errors import InputError

INPUTS = np.random.default_rng(0).normal(size=(2, 4, 5)).astype(np.float32)
MERGES = {
    "tensor": lambda s, p, u, cell: (np.diag(u) @ s.reshape(3, 3)).ravel(),
    "tensor_vector": lambda s, p, u, cell: s.reshape(3, 3) @ u,
    "tensor_matrix": lambda s, p, u, cell: (u.reshape(3, 3) @ s.reshape(3, 3).T).ravel(),
    "sum": lambda s, p, u, cell: s + p,
    "product": lambda s, p, u, cell: s * p,
    "concat": lambda s, p, u, cell: np.concatenate([s, p]),
    "linear": lambda s, p, u, cell: np.concatenate([s, p]) @ cell.merger.weigh.kernel.numpy(),
    "weighted": lambda s, p, u, cell: p + sigmoid(cell.merger.balance.numpy()) * (s - p),
}


def unit_step(kind, unit, incoming, hidden, carry):
    own = affine(unit.recurrent, hidden)
    if kind == "lstm":
        return lstm(incoming + own, carry)
    if kind == "rnn":
        return np.tanh(incoming + own), carry
    (update, reset, candidate), (own_update, own_reset, own_candidate) = np.split(incoming, 3), np.split(own, 3)
    update = sigmoid(update + own_update)
    return update * hidden + (1 - update) * np.tanh(candidate + sigmoid(reset + own_reset) * own_candidate), carry


def built(*arguments, **options):
    cell = CoupledCell(*arguments, **options)
    cell.build((None, 5))
    return scramble(cell)


@pytest.mark.parametrize(
    ("kind", "closed", "merge"), list(itertools.product(["rnn", "lstm", "gru"], [True, False], MERGES))
)
def test_the_cell_follows_its_equations(kind, closed, merge):
    size = 3 if merge.startswith("tensor") else 9
    cell = built(9, size, kind, closed, merge, structure_inputs=2)
    outputs = np.array(keras.layers.RNN(cell, return_sequences=True, unroll=True)(INPUTS))
    context, structure = (np.zeros(9), np.zeros(9)), (np.zeros(size), np.zeros(size))
    for step, x in enumerate(INPUTS[1]):
        first = affine(cell.context_input, x[:3]) + (affine(cell.structure_to_context, structure[0]) if closed else 0)
        second = affine(cell.structure_input, x[3:]) + (affine(cell.context_to_structure, context[0]) if closed else 0)
        context, structure = (
            unit_step(kind, cell.context, first, *context),
            unit_step(kind, cell.structure, second, *structure),
        )
        role = np.tanh(affine(cell.merger.unbinding, structure[0])) if merge.startswith("tensor") else None
        np.testing.assert_allclose(outputs[1, step], MERGES[merge](context[0], structure[0], role, cell), atol=1e-5)


def test_tpgn_unbinding_equals_its_block_diagonal_form():
    random = np.random.default_rng(1)
    context, structure = random.normal(size=(1, 16)).astype("f"), random.normal(size=(1, 4)).astype("f")
    merged, role = scramble(TensorProduct("tensor_matrix", 16, 4)).merge(context, structure)
    np.testing.assert_allclose(merged[0], np.kron(np.eye(4), context.reshape(4, 4)) @ np.array(role)[0], atol=1e-5)


@pytest.mark.parametrize("closed", [True, False])
def test_only_closed_units_see_each_other(closed):
    layer = keras.layers.RNN(built(4, 3, closed=closed, merge="concat", structure_inputs=2))
    by_content, by_grammar = (
        np.array(layer(INPUTS + np.float32(change)) != layer(INPUTS)) for change in ([1, 1, 1, 0, 0], [0, 0, 0, 1, 1])
    )
    assert by_content[:, :4].any() and by_grammar[:, 4:].any()
    assert by_grammar[:, :4].any() == by_content[:, 4:].any() == closed


@pytest.mark.parametrize("return_sequences", [True, False])
def test_the_symmetric_open_encoder_is_a_bidirectional_lstm(return_sequences):
    mask = keras.ops.array(np.arange(4) < [[4], [2]])
    stock = keras.layers.Bidirectional(keras.layers.LSTM(3, return_sequences=return_sequences))
    encoder = CoupledEncoder(3, 3, closed=False, return_sequences=return_sequences)
    for layer in (stock, encoder):
        layer(INPUTS)
    scramble(stock)
    cell = encoder.cell
    pairs = [
        (stock.forward_layer, cell.context_input, cell.context),
        (stock.backward_layer, cell.structure_input, cell.structure),
    ]
    for theirs, input_layer, unit in pairs:
        kernel, recurrent, bias = theirs.get_weights()
        input_layer.set_weights([kernel, bias])
        unit.recurrent.set_weights([recurrent])
    np.testing.assert_allclose(encoder(INPUTS, mask=mask), stock(INPUTS, mask=mask), atol=1e-5)


def test_the_cell_and_the_encoder_save_in_anyones_model(tmp_path):
    layers = [CoupledEncoder(4, 4, merge="weighted", return_sequences=True), keras.layers.RNN(CoupledCell(9, 3, "gru"))]
    model = keras.Sequential([keras.Input((None, 5)), *layers])
    scramble(model).save(tmp_path / "model.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(INPUTS), model(INPUTS))


@pytest.mark.parametrize(
    ("arguments", "cause"), [((8, 3), "square"), ((4, 3, "lstm", True, "sum"), "one size"), ((4, 2, "x"), "unit")]
)
def test_sizes_that_cannot_merge_are_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        CoupledCell(*arguments)
