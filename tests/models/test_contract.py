"""One test for every word-by-word family and each of its options."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_vscap import CRUR, VSCRUR, VSLSTM, SelfCritical, load_model
from keras_vscap.decoding.forcing import teacher_force
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.metrics.rewards import Bleu
from keras_vscap.training.objectives import CrossEntropy, StepInfo
from keras_vscap.workflows.train_config import PAPERS_PARTS
from tests.toys import toy_batch, toy_model, toy_schema
from tfrecords_tools.errors import InputError

LABELLED = toy_schema(styles=("long", "short"), tags=("END", "NOUN", "VERB"), word_tags=(0, 0, 0, 0, 1, 2, 1, 2, 1, 2))
VARIANTS = [
    (VSLSTM, {}),
    (VSLSTM, PAPERS_PARTS),
    (VSLSTM, PAPERS_PARTS | {"visual_cell": False, "region_size": 0}),
    (VSLSTM, {"visual_cell": False, "embedding_size": 8}),
    (VSLSTM, {"styles": True}),
    (VSCRUR, {}),
    (VSCRUR, {"visual_cell": False, "unit": "gru", "merge": "concat"}),
    (CRUR, {}),
    (CRUR, {"unit": "rnn", "merge": "tensor_vector", "feedback": "mlp", "first_state": "zeros"}),
    (CRUR, {"tied_embedding": True}),
    (CRUR, {"unit": "gru", "merge": "tensor_matrix", "feedback": "memory", "decoder": "deep"}),
    (CRUR, {"closed": False, "merge": "sum", "feedback": "tags", "first_state": "random"}),
    (CRUR, {"merge": "product", "first_state": "attributes", "normalization": "image"}),
    (CRUR, {"closed": False, "merge": "concat", "decoder": "deep", "first_state": "zeros"}),
    (CRUR, {"merge": "weighted", "feedback": "memory", "first_state": "random"}),
]


@pytest.fixture(scope="module", params=VARIANTS, ids=lambda v: "-".join([v[0].__name__, *map(str, v[1].values())]))
def model(request):
    family, settings = request.param
    plain = toy_schema(styles=LABELLED.styles if settings.get("styles") else ())
    return toy_model(family, plain if family is VSLSTM else LABELLED, **settings)


@pytest.fixture(scope="module")
def batch(model):
    return toy_batch(model.schema)


def test_search_and_teacher_forcing_give_one_score(model, batch):
    found = model.search(batch, DecodingOptions(beam=3, n_best=2))
    forced = model({"regions": batch["regions"], "mask": batch["mask"], "captions": found["tokens"]})
    np.testing.assert_allclose(found["score"], forced, atol=1e-4)


def test_captions_depend_on_the_image_and_on_the_style(model, batch):
    scores = model(batch)
    assert np.abs(model(batch | {"regions": -batch["regions"]}) - scores).max() > 1e-2
    if model.schema.styles:
        assert np.abs(model(batch | {"styles": (batch["styles"] + 1) % 3}) - scores).max() > 1e-3


def test_padding_and_neighbours_change_nothing(model, batch):
    padded = {
        "regions": tf.pad(batch["regions"], [[0, 0], [0, 2], [0, 0]], constant_values=9),
        "mask": tf.pad(batch["mask"], [[0, 0], [0, 2]]),
        "captions": tf.pad(batch["captions"], [[0, 0], [0, 1], [0, 3]]),
    } | ({"styles": tf.pad(batch["styles"], [[0, 0], [0, 1]])} if "styles" in batch else {})
    np.testing.assert_allclose(
        model({name: part[1:] for name, part in padded.items()})[:, :2], model(batch)[1:], atol=1e-4
    )


HOT_SCST = SelfCritical(Bleu(1), samples=3, gamma=0.3, temperature=2)  # samples that are all alike teach nothing


@pytest.mark.parametrize("objective", [CrossEntropy(scheduled_sampling=0.3), HOT_SCST], ids=["xe", "scst"])
def test_every_weight_gets_a_gradient(model, batch, objective):
    with tf.GradientTape() as tape:
        logs = objective(model, batch, StepInfo(True, 0, tf.constant([1, 2]), tape.stop_recording))
    assert list(logs) == objective.log_names(model)
    for weight, gradient in zip(
        model.trainable_weights, tape.gradient(logs["loss"].total, model.trainable_weights), strict=True
    ):
        assert np.isfinite(tf.convert_to_tensor(gradient)).all() and np.any(tf.convert_to_tensor(gradient)), weight.path


def test_deferred_gradients_equal_those_of_plain_layers(model, batch):
    captions = batch["captions"]
    styles = batch.get("styles", tf.zeros_like(captions[..., 0]))

    def gradients(defer):
        with tf.GradientTape() as tape:
            forced = teacher_force(model, model.context(batch), captions, styles, defer_gradients=defer)
            scores = forced.log_probabilities(captions)
        return tape.gradient(scores, [weight.value for weight in model.trainable_weights], unconnected_gradients="zero")

    for ours, plain in zip(gradients(defer=True), gradients(defer=False), strict=True):
        np.testing.assert_allclose(tf.convert_to_tensor(ours), tf.convert_to_tensor(plain), atol=2e-4, rtol=1e-4)


def test_one_file_holds_it_whole(model, batch, tmp_path):
    model.save(tmp_path / "model.keras")
    for load in (keras.saving.load_model, load_model):
        loaded = load(tmp_path / "model.keras")
        assert (loaded.schema, loaded.settings) == (model.schema, model.settings)
        np.testing.assert_array_equal(loaded(batch), model(batch))


def test_an_unknown_style_is_an_error(model, batch):
    with pytest.raises(InputError, match="no style 'epic'"):
        model.decode(batch, DecodingOptions(style="epic"))
