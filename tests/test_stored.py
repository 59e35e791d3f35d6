"""Files in each released format still open, whole. Add a folder for each new version, and never rewrite one."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import keras_vscap
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.explaining.editing import Edits
from keras_vscap.utils.constants import Constants

STORED = Path(__file__).with_name("stored")


def test_version_1():
    expected = json.loads((STORED / "1/expected.json").read_bytes())
    model = keras_vscap.load_model(STORED / "1/model.keras")
    data = keras_vscap.CaptionDataset(STORED / "1/data", schema=model.schema)
    assert data.references("train") == expected["references"]
    assert model.caption_split(data.manifest, "train") == expected["captions"]
    batch = next(iter(data.features("train")))
    np.testing.assert_allclose(batch["regions"][:, 1:], expected["regions"], atol=1e-3)


@pytest.fixture(scope="module")
def second():
    """A model with a gate, styles and a calibration, its test split's features, and what it made of them."""
    model = keras_vscap.load_model(STORED / "2/model.keras")
    batch = next(iter(keras_vscap.CaptionDataset(STORED / "2/data", schema=model.schema).features("test")))
    return model, batch, json.loads((STORED / "2/expected.json").read_bytes())


def test_version_2_captions_as_it_did(second):
    model, batch, expected = second
    for request in expected["requests"]:
        found = [best for (best,) in model.decode(batch, DecodingOptions.of(request["options"]))]
        assert [best.text for best in found] == request["captions"]
        np.testing.assert_allclose([best.score for best in found], request["scores"], atol=1e-3)
        np.testing.assert_allclose([best.confidence for best in found], request["confidences"], atol=1e-3)


def test_version_2_takes_edits_as_it_did(second):
    model, batch, expected = second
    for request in expected["edits"]:
        edited = Edits.of(**request["edits"], strength=1).apply(model.attributes(batch).numpy(), model.attribute_words)
        found = model.search(batch | {"attributes": tf.constant(edited)}, DecodingOptions())
        assert model.schema.vocabulary.decode(found["tokens"][:, 0]) == request["captions"]
        np.testing.assert_allclose(found["score"][:, 0], request["scores"], atol=1e-3)


def test_new_defaults_do_not_reach_a_stored_model(second, tmp_path):
    model, batch, _ = second
    config = model.get_config()
    assert config["schema"]["constants"].keys() == set(Constants.field_names()) and config["schema"]["attributes"]
    config["schema"]["constants"] |= {"whole_photo_share": 5.0}
    other = type(model).from_config(config)
    other.set_weights(model.get_weights())
    other.save_for_use(tmp_path / "other.keras")
    found = [
        each.search(batch, DecodingOptions())["score"]
        for each in (keras_vscap.load_model(tmp_path / "other.keras"), other, model)
    ]
    np.testing.assert_array_equal(found[0], found[1])
    assert np.abs(found[0] - found[2]).max() > 0.1


def test_version_2_sentences(second):
    model, _, expected = second
    sentences = keras_vscap.CaptionDataset(STORED / "2/sentences", schema=model.schema)
    assert sentences.captions("train") == expected["sentences"]
    assert next(iter(sentences.batches("train")))["regions"].shape == (12, 1, 8)
