import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from keras_vscap import CRUR, VSCRUR, HadamardCaptioner, load_model
from keras_vscap.decoding.forcing import teacher_force
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.text import END, FIRST_WORD
from tests.toys import softmax, toy_batch, toy_model, toy_schema
from tfrecords_tools.errors import InputError

SCHEMA = toy_schema(words=3, max_length=3, styles=("plain", "fancy"))
CAPTIONS = np.array(
    [
        [*words, END, *[0] * (3 - length)]
        for length in (1, 2, 3)
        for words in itertools.product(range(FIRST_WORD, FIRST_WORD + 3), repeat=length)
    ],
    np.int32,
)


@pytest.fixture(scope="module")
def members():
    return [toy_model(schema=SCHEMA), toy_model(CRUR, SCHEMA, 1), toy_model(VSCRUR, SCHEMA, 2)]


def every_score(members, batch, style):
    """Of every possible caption, from each member's own teacher forcing, averaged in NumPy: [images, captions]."""
    captions = tf.constant(np.tile(CAPTIONS, (len(batch["mask"]), 1, 1)))
    chances = []
    for member in members:
        forced = teacher_force(member, member.context(batch), captions, tf.fill(captions.shape[:2], style))
        next_word = softmax(forced.unpack(forced.logits, captions).numpy())
        chances.append(np.take_along_axis(next_word, captions.numpy()[..., None], -1)[..., 0])
    return (np.log(np.mean(chances, axis=0)) * (CAPTIONS > 0)).sum(-1)


def test_a_wide_beam_finds_the_best_captions_under_the_mean_probabilities(members):
    batch = toy_batch(SCHEMA)
    options = DecodingOptions(beam=len(CAPTIONS), n_best=4, length_penalty=0, style="fancy")
    found = load_model(members).decode(batch, options)
    for candidates, scores in zip(found, every_score(members, batch, style=2), strict=True):
        best = np.argsort(-scores)[:4]
        assert [candidate.text for candidate in candidates] == SCHEMA.vocabulary.decode(CAPTIONS[best])
        np.testing.assert_allclose([candidate.score for candidate in candidates], scores[best], atol=1e-4)


def test_samples_are_scored_by_the_mean_too(members):
    batch, texts = toy_batch(SCHEMA), SCHEMA.vocabulary.decode(CAPTIONS)
    found = load_model(members[:2]).decode(batch, DecodingOptions(sample=True, n_best=3, seed=0))
    for candidates, scores in zip(found, every_score(members[:2], batch, style=0), strict=True):
        assert [c.score for c in candidates] == pytest.approx([scores[texts.index(c.text)] for c in candidates], 1e-4)


def test_what_does_not_fit_is_refused(members, tmp_path):
    for other, cause in [
        (toy_model(schema=toy_schema(words=4)), "Model 2 has another vocabulary"),
        (toy_model(schema=replace(SCHEMA, encoder=replace(SCHEMA.encoder, identity="x"))), "other features"),
        (HadamardCaptioner(SCHEMA, hidden_size=4, sentences=2), "word by word"),
    ]:
        with pytest.raises(InputError, match=cause):
            load_model([members[0], other])
    unstyled = load_model([members[1], toy_model(schema=replace(SCHEMA, styles=()))])
    with pytest.raises(InputError, match="no style"):
        unstyled.schema.language.style_id("fancy")
    with pytest.raises(InputError, match="members one by one"):
        unstyled.export(tmp_path / "model.tflite", format="tflite")
    with pytest.raises(InputError, match="empty"):
        load_model([])
    assert load_model(members[:1]) is members[0]


def test_the_commands_take_several_models(vscap, run, data, pictures):
    status, out, _ = vscap("caption", pictures / "photos/test0.png", "--model", run, "--model", run, "--json")
    assert status == 0 and json.loads(out)["caption"] == "A red ball on snow"
    status, out, _ = vscap("evaluate", run, run, data, "--json", "--no-meteor")
    assert status == 0 and json.loads(out)["BLEU-4"] > 90
    assert "members one by one" in vscap("explain", pictures / "photos/test0.png", "--model", run, "--model", run)[2]
