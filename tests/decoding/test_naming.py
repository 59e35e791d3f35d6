"""Which name a caption gets, and how it is spelled, with a toy decoder that writes only its prefix and the slot."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

import keras_vscap
from keras_vscap.decoding.confidence import Calibration, Domain
from keras_vscap.decoding.keywords import keywords
from keras_vscap.decoding.naming import Chosen
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.decoding.outputs import read_captions
from keras_vscap.decoding.request import make_request, no_edits
from keras_vscap.explaining.editing import Edits
from keras_vscap.export.cached_decoder import convert_decoder
from keras_vscap.runtime.converted import BY_REQUEST
from keras_vscap.text import END, NAME, PLURAL, as_text
from keras_vscap.text.names import PERSON, UNSAID, Name, article, as_letters, everyday_names, slot_of
from keras_vscap.text.tokens import NAME_TOKENS, Token
from keras_vscap.text.vocabulary import Vocabulary
from keras_vscap.utils.constants import Constants
from keras_vscap.utils.interpreters import Interpreters
from keras_vscap.vision import name_vectors
from keras_vscap.vision.weights import HUB_MODELS
from tests.toys import toy_model, toy_schema
from tfrecords_tools.errors import InputError

NAMES = (
    Name("oboe", "oboes", "instrument"),
    Name("beetle", "beetles", "animal"),
    *(Name(f"{word} beetle", f"{word} beetles", "animal", kind="beetle") for word in ("stag", "oil", "leaf", "dung")),
    Name("woman", "woman", UNSAID),
    Name("dog", "dogs", "animal"),
)
AXES = np.eye(6, dtype=np.float32)
BEETLES = [AXES[1] + 0.5 * side for side in (AXES[4], -AXES[4], AXES[5], -AXES[5])]
VECTORS = np.array([AXES[0], 0.3 * AXES[1] - AXES[0], *BEETLES, AXES[2], AXES[3]])
PHOTOS = {"oboe": AXES[0], "stag": BEETLES[0], "some beetle": AXES[1], "woman": AXES[2], "dog": AXES[3]}
VOCABULARY = Vocabulary((*NAME_TOKENS, Token("a", "A"), Token("an", "An"), Token("dog", "Dog")), 4, closing=".")
A, AN, DOG = range(PLURAL + 1, PLURAL + 4)


@pytest.fixture(scope="module")
def model():
    """Its cosines reach 1, and SigLIP's about 0.2, so they are given less weight."""
    toy = toy_schema()
    grid = {"kind": "grid", "side": 1}
    encoder = replace(toy.encoder, backbone="toy", checksum=HUB_MODELS["siglip2-base"].checksum, regions=grid)
    model = toy_model(
        is_calibrated=True,
        schema=replace(
            toy,
            vocabulary=VOCABULARY,
            names=NAMES,
            encoder=encoder,
            constants=Constants(name_cosine_weight=2.0, most_kind_gap=1.0),
        ),
    )
    for weight in model.weights:
        weight.assign(np.zeros(weight.shape))
    model.detector.normalize.scale.assign(np.ones((2, 6)))
    model.detector.evidence.bias.assign([-9.0])
    model.detector.whole.set_weights([18 * AXES[3, :, None], np.array([-9.0])])  # it sees a dog for itself
    model.name_detector.adapt(
        VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True), np.zeros(8), AXES + 1, np.full((1, 1), 0.5), 0
    )
    model.to_words.bias.assign(np.select([np.arange(9) == END, np.arange(9) == PLURAL], [2.0, -9.0], 0))
    return model


def features_of(*vectors):
    return {
        "regions": tf.constant(np.repeat(np.array(vectors)[:, None], 2, 1)),
        "mask": tf.ones([len(vectors), 2], bool),
    }


def captions(model, *photos, **options):
    found = model.decode(features_of(*map(PHOTOS.get, photos)), DecodingOptions.of({"prefix": "Dog"} | options))
    return [best for (best,) in found]


def test_a_name_its_kind_or_none(model):
    found = captions(model, *PHOTOS)
    assert [best.text for best in found] == ["Dog oboe.", "Dog stag beetle.", "Dog beetle.", "Dog.", "Dog."]
    assert [best.keywords for best in found] == [("oboe",), ("stag beetle", "beetle"), ("beetle",), (), ("dog",)]


def test_a_kind_that_does_not_suit_the_photo_is_no_keyword(model, monkeypatch):
    monkeypatch.setattr(
        model, "schema", replace(model.schema, constants=replace(model.schema.constants, most_kind_gap=0.5))
    )
    assert model.trace(features_of(PHOTOS["stag"]), DecodingOptions(), {}).caption.keywords == ("stag beetle",)


@pytest.mark.parametrize(("needed", "text"), [(1.1, "Dog."), (0.85, "Dog stag beetle.")])
def test_beside_a_person_an_animal_is_named_only_when_nearly_certain(model, monkeypatch, needed, text):
    """Here the detector's one attribute stands for a person."""
    constants = replace(model.schema.constants, animal_beside_person_chance=needed)
    names = (*NAMES[:-1], Name("dog", "dog", UNSAID, kind=PERSON))
    monkeypatch.setattr(model, "schema", replace(model.schema, names=names, constants=constants))
    options = DecodingOptions(prefix="Dog", length_penalty=0)
    seen = {"attributes": tf.constant([[0.1]])}
    found = [model.trace(features_of(PHOTOS[photo]) | seen, options, {}).caption.text for photo in ("stag", "oboe")]
    assert found == [text, "Dog oboe."]


def test_a_plural_is_no_second_keyword_unless_it_is_another_thing():
    names = (Name("dog", "dogs"), Name("glass", "glasses"), Name("glasses", "glasses", "worn"))
    schema = replace(toy_schema(), names=names, attributes=("dogs", "glass", "dog", "glasses"))
    decoder = SimpleNamespace(schema=schema, familiarity=lambda features: tf.ones([2, 1]))
    seen = {"attributes": tf.constant([[0.9, 0.1, 0.8, 0.7], [0.9, 0.1, 0.1, 0.1]])}
    found = [list(filter(None, map(as_text, rows))) for rows in keywords(decoder, seen, None, {}).numpy()]
    assert found == [["dog", "glasses"], ["dog"]]


def test_a_ban_holds_for_names_and_keywords(model):
    found = captions(model, "oboe", "stag", ban="BEETLES")
    assert [(best.text, best.keywords) for best in found] == [("Dog oboe.", ("oboe",)), ("Dog.", ())]
    assert captions(model, "dog", ban="dog", prefix="An")[0].keywords == ()
    assert captions(model, "oboe", prefix="A")[0].text == "A."  # and not "An oboe.", which lacks the prefix


def test_an_edit_of_the_same_role_takes_the_names_place(model):
    edits = Edits.of(suppressed="dog", strength=1).as_request(model.attribute_words)
    found = [
        model.trace(features_of(PHOTOS[photo]), DecodingOptions(prefix="An dog", length_penalty=0), edits)
        for photo in ("stag", "oboe")
    ]
    assert [trace.words for trace in found] == [["An", "dog"], ["An", "dog", "oboe"]]


def test_a_tuned_model_describes_its_own_photos_in_its_own_words(model, monkeypatch):
    start, tuned = (Domain(centre.astype("f2"), np.zeros((1, 6), "f2"), 10.0) for centre in (AXES[3], AXES[0]))
    monkeypatch.setattr(model, "calibration", Calibration((start, tuned)))
    assert [best.text for best in captions(model, "oboe", "stag")] == ["Dog.", "Dog stag beetle."]


def test_own_names_win_only_where_they_fit(model, monkeypatch):
    vectors = {"Hautbois d'été": AXES[0], "楽器": -AXES[0]}
    monkeypatch.setattr(name_vectors, "text_vectors", lambda texts: np.array([vectors[text] for text in texts]))
    found = captions(model, "oboe", "stag", "woman", names=list(vectors))
    assert [best.text for best in found] == ["Dog Hautbois d'été.", "Dog stag beetle.", "Dog."]
    assert found[0].keywords == ("Hautbois d'été",)
    assert captions(model, "oboe", names=list(vectors), ban="hautbois")[0].text == "Dog oboe."


@pytest.mark.parametrize("format", ["savedmodel", "tflite", "onnx", "cached"])
def test_every_export_writes_the_same_names(model, tmp_path, monkeypatch, format):
    monkeypatch.setattr(name_vectors, "text_vectors", lambda texts: AXES[:1])
    options = {"prefix": "Dog", "names": ["Ölhorn"]}
    expected = captions(model, *PHOTOS, **options)
    inputs = [{name: part.numpy() for name, part in features_of(vector).items()} for vector in PHOTOS.values()]
    if format == "cached":
        request = make_request(model.schema.language, DecodingOptions(**options), every_rule=True) | no_edits(1)
        run = Interpreters(convert_decoder(model, 3, 1))
        found = [read_captions(run(BY_REQUEST, **one, **request))[0] for one in inputs]
    else:
        model.export(tmp_path / "decoder", format, decoder_only=True, **options)
        exported = keras_vscap.load_model(tmp_path / "decoder")
        found = [exported.run(**one) for one in inputs]
        with pytest.raises(InputError, match="not exported with these names"):
            exported.caption_features(inputs[0]["regions"], names=["Horn"])
    assert [(one.text, one.keywords) for one in found] == [(one.text, one.keywords) for one in expected]
    assert found[0].text == "Dog Ölhorn."
    assert [one.confidence for one in found] == pytest.approx([one.confidence for one in expected], abs=0.01)


def test_the_names_are_stored_with_the_model(model, tmp_path):
    model.save_for_use(tmp_path / "model.keras")
    assert captions(keras_vscap.load_model(tmp_path / "model.keras"), *PHOTOS) == captions(model, *PHOTOS)


def test_articles_plurals_and_capitals_are_spelled():
    tokens = [[A, NAME, END, 0], [AN, NAME, END, 0], [NAME, PLURAL, END, 0], [DOG, A, NAME, END], [A, DOG, NAME, END]]
    oboe, stag = (np.array([name.text, name.plural], "S16").view("u1").reshape(2, 16) for name in (NAMES[0], NAMES[2]))
    names = tf.constant(np.array([oboe, stag, stag, oboe, oboe]), tf.int32)
    spelled = VOCABULARY.spell(tf.constant(tokens), names, tf.constant([1, 0, 0, 1, 1])).numpy()
    expected = ["An oboe.", "A stag beetle.", "Stag beetles.", "Dog an oboe.", "A dog oboe."]
    assert [bytes(row[row > 0]).decode() for row in spelled] == expected


def test_a_name_that_is_not_counted_follows_some():
    vocabulary = replace(VOCABULARY, tokens=(*VOCABULARY.tokens, Token("some", "Some")))
    slots = tf.constant([slot_of("food", "mass"), slot_of("thing", "plural"), slot_of("food", "count")])
    letters = tf.cast(np.repeat(as_letters(["rice", "scissors", "pear"])[:, None], 2, axis=1), tf.int32)
    articles = Chosen(slots, letters, 0 * slots, None, None, None).article
    spelled = vocabulary.spell(tf.constant([[A, NAME, END]] * 3), letters, articles).numpy()
    assert [bytes(row[row > 0]).decode() for row in spelled] == ["Some rice.", "Some scissors.", "A pear."]


def test_an_goes_by_the_sound():
    with_an = "oboe, umbrella, hourglass, x-ray, éclair, SUV, Irish setter, 8 ball, urn, onion"
    with_a = "ukulele, unicycle, ewe, European hare, horn, USB stick, xylophone, utility pole, QR code, one-piece"
    assert {article(text) for text in with_an.split(", ")} == {"an"}
    assert {article(text) for text in with_a.split(", ")} == {"a"}


def test_the_everyday_names_have_no_word_for_a_kind_of_person():
    said = {name.text.lower(): name for name in everyday_names() if name.role != UNSAID}
    guesses = "cousin journalist nun priest monk patient bride mother soldier nurse tourist refugee student ape primate"
    assert not [text for text in said if text.endswith((" man", " woman"))]
    assert not said.keys() & set(guesses.split()) and all(
        name.kind.lower() in said for name in said.values() if name.kind
    )
    assert [said[text].number for text in ("violin", "rice", "scissors")] == ["count", "mass", "plural"]
    assert [said[text].plural for text in ("mouse", "sheep", "bus", "red panda")] == [
        "mice",
        "sheep",
        "buses",
        "red pandas",
    ]
