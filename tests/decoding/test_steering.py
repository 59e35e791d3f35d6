"""What the captions say is judged by regular expressions on their text, which share nothing with the machine."""

import itertools
import random
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import regex
import tensorflow as tf

import keras_vscap
from keras_vscap.cli import build_parser
from keras_vscap.cli.options import decoding_options_from
from keras_vscap.decoding import search
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.decoding.outputs import by_image, read_captions
from keras_vscap.models import FAMILIES
from keras_vscap.models.ensemble import Ensemble
from keras_vscap.text import END, FIRST_WORD, PAD
from keras_vscap.text.tokens import BYTES, NO_CLOSING, Token
from keras_vscap.text.vocabulary import Vocabulary
from keras_vscap.text.word_counts import distinct
from keras_vscap.utils.constants import Constants
from tests.toys import toy_batch, toy_model, toy_schema
from tfrecords_tools.errors import InputError

LETTER = r"[\p{Latin}\p{Mn}\d]"
WORDS = [" a", " man", " MAN", " many", " woman", " man's", " hot", " dog", " café", " ", "小", "狗", "が", "か"]
PIECES = [" ma", " wo", "m", "an", "n", "y", "man", "'s", "’s", "-", ",", "e", "\u0301", " caf"]
LOOSE_BYTES = ["\udcc3", "\udca9", "\udc80"]  # the first two make é, and a stray one writes nothing
PHRASES = ["man", "Man", "many", "woman", "a", "hot dog", "dog", "a dog", "CAFÉ", "狗", "小狗", "か", "mango", "Žo"]


def tokens_of(texts):
    return [Token.of(text, is_whole=text in WORDS, capitalize=True) for text in texts]


def has(caption, phrase, also_letters=""):
    letter = f"(?:{LETTER}{also_letters})"
    left, right = (regex.match(LETTER, phrase[edge]) for edge in (0, -1))
    pattern = (
        f"(?<!{letter})" * bool(left) + " +".join(map(regex.escape, phrase.split())) + f"(?!{letter})" * bool(right)
    )
    return bool(regex.search(pattern, unicodedata.normalize("NFC", caption), regex.IGNORECASE))


def obeys(caption, ban=(), include=(), prefix="", **_):
    goes_on_after_prefix = caption.startswith(prefix) and not (prefix and regex.match(LETTER, caption[len(prefix) :]))
    has_all = all(has(caption, phrase, also_letters="|['’-]") for phrase in include)
    return goes_on_after_prefix and has_all and not any(has(caption, phrase) for phrase in ban)


def favour(model, texts, by):
    ids = [FIRST_WORD + n for n, token in enumerate(model.schema.vocabulary.tokens) if token.text in texts]
    model.to_words.bias.assign_add(by * np.isin(np.arange(len(model.schema.vocabulary)), ids).astype("f"))
    return model


def spelling_model(seed=0):
    """It writes pieces at random, so it soon spells any word in every way."""
    vocabulary = Vocabulary(distinct([*tokens_of(WORDS + PIECES), *BYTES, NO_CLOSING]), 8, 6, closing=".")
    schema = replace(toy_schema(styles=("long",)), vocabulary=vocabulary)
    encoder = replace(schema.encoder, backbone="toy", regions={"kind": "grid", "side": 2})
    model = toy_model(schema=replace(schema, encoder=encoder), seed=seed, is_calibrated=True, styles=True)
    return favour(model, [*WORDS, *PIECES, *LOOSE_BYTES], by=8)


@pytest.fixture(scope="module")
def model():
    return spelling_model()


@pytest.fixture(scope="module")
def batch(model):
    return toy_batch(model.schema)


def captions(model, batch, **options):
    """Eagerly, which is quicker than a trace for each set of options."""
    features = {name: batch[name] for name in ("regions", "mask")}
    found = model.search(features, DecodingOptions.of(options), tf.constant([1, 2]))
    return [one.text for image in by_image(tf.nest.map_structure(np.asarray, found)) for one in read_captions(image)]


@pytest.mark.parametrize(
    "options",
    [
        {"ban": ["man"]},
        {"ban": ["a man", "MANY"], "include": ["man"]},
        {"include": ["many", "a"], "ban": ["man"], "max_length": 2},
        {"include": ["man"], "prefix": "A"},
    ],
)
def test_a_wide_beam_finds_exactly_the_captions_that_obey(options):
    by_probability_alone = Constants(fit_weight=0, going_on_weight=0)
    vocabulary = Vocabulary((*tokens_of([" a", " man", " ma", "n", "y"]), NO_CLOSING), max_length=3)
    model = favour(
        toy_model(schema=replace(toy_schema(), vocabulary=vocabulary, constants=by_probability_alone)), [""], by=-100
    )
    batch, chosen = toy_batch(model.schema, images=1), DecodingOptions(beam=256, n_best=200, **options)
    steps = len(model.search.request(chosen)["stages"])
    written = [ids for n in range(1, steps) for ids in itertools.product(range(FIRST_WORD, FIRST_WORD + 5), repeat=n)]
    tokens = np.array([[*ids, END] + [PAD] * (steps - 1 - len(ids)) for ids in written], np.int32)
    scores = model(batch | {"captions": tf.constant(tokens[None])}).numpy()[0]
    texts, ranks = vocabulary.decode(tokens), scores / np.sqrt((tokens != PAD).sum(axis=1))
    kept = [n for n in np.argsort(-ranks) if obeys(texts[n], **options)]
    kept = [n for n in kept if len(texts[n].split()) <= options.get("max_length", 3)]

    found = [one for one in model.decode(batch, chosen)[0] if one.score > -80]  # without the empty token
    if "include" in options:  # an included word has one spelling, so the search finds some of the ways to write it
        places = [next(n for n in kept if texts[n] == one.text and abs(scores[n] - one.score) < 1e-3) for one in found]
        assert found and places == [n for n in kept if n in places]
        wanted, pieces = {"a", *options["include"]}, {FIRST_WORD + 2, FIRST_WORD + 3}
        usual = {n for n in kept if set(texts[n].lower().split()) <= wanted and pieces.isdisjoint(written[n])}
        assert usual and usual <= set(places)
    else:
        assert [one.text for one in found] == [texts[n] for n in kept]
        np.testing.assert_allclose([one.score for one in found], scores[kept], atol=1e-3)
        assert "Many" in [one.text for one in found]


def test_scores_stay_the_models_own(model, batch):
    found = model.search(batch, DecodingOptions(include=["mango", "dog"], ban=["man"], prefix="A", n_best=2))
    np.testing.assert_allclose(
        found["score"], model({**batch, "captions": found["tokens"], "styles": tf.zeros([3, 2], tf.int32)}), atol=1e-3
    )


def test_no_spelling_gets_past_a_ban(batch):
    model = spelling_model()
    model.embedding.embeddings.assign(0 * model.embedding.embeddings)
    model.to_words.bias.assign(0 * model.to_words.bias)
    favour(model, [*WORDS, *PIECES, *LOOSE_BYTES], by=10)
    ban, options = ["man", "café", "hot dog", "小狗", "か"], {"sample": True, "n_best": 256}
    free, steered = captions(model, batch, **options), captions(model, batch, ban=ban, **options)
    assert all(any(has(caption, phrase) for caption in free) for phrase in ban)
    assert all(obeys(caption, ban) for caption in steered)
    assert all(any(has(caption, word) for caption in steered) for word in ("many", "woman", "hot", "狗", "が"))


@pytest.mark.parametrize("seed", range(12))
def test_any_steering_holds_with_any_options(model, batch, seed):
    draw, options = random.Random(seed), None
    while options is None:
        phrases = draw.sample(PHRASES, 6)
        options = {
            "ban": phrases[: draw.randint(1, 3)],
            "include": phrases[3 : 3 + draw.randint(1, 3)],
            "prefix": draw.choice(["", "", "A ma", "a HOT", "Ünï"]),
            "max_length": draw.choice([None, 6]),
            "length_penalty": draw.choice([0, 0.5, 2]),
            **[{"beam": 1}, {"n_best": 4}, {"style": "long", "min_length": 5}, {"no_repeat_ngram": 1}][seed % 4],
        }
        try:
            found = captions(model, batch, **options)
        except InputError:
            options = None
    assert all(obeys(caption, **options) for caption in found), (options, found)
    assert all(len(caption.split()) <= (options["max_length"] or 8) for caption in found)


@pytest.mark.parametrize("beam", [1, 3])
def test_a_model_that_wants_only_the_banned_word_finds_the_one_way_out(batch, beam):
    vocabulary = Vocabulary(tuple(tokens_of([" man", " a", " dog", " hot", "y"])), max_length=3)
    model = favour(toy_model(schema=replace(toy_schema(), vocabulary=vocabulary)), [" man"], by=15)
    options = {"include": ["dog", "hot", "a"], "ban": ["man", "a dog", "dog a", "a hot", "hot dog"]}
    assert captions(model, batch, beam=beam, **options) == ["Dog hot a"] * 3
    assert not any("man" in caption.lower() for caption in captions(model, batch, beam=beam, ban="man"))


def test_a_word_is_not_tacked_on_to_a_finished_sentence(monkeypatch):
    model = toy_model(schema=toy_schema(words=3, max_length=4))
    # After the start comes w0, and then the end. w2 is a little likelier after w0, but fits only before it.
    table = np.full((7, 7), -20, "f")
    table[1, [4, 6]], table[4, [END, 6]], table[6, [END, 4]] = (0, -8), (0, -7), (0, 0)
    monkeypatch.setattr("keras_vscap.decoding.beam.decode_step", lambda *given: (given[3], given[5], {}))
    monkeypatch.setattr(model, "logits", lambda words, *_: tf.gather(table, words))
    assert captions(model, toy_batch(model.schema, images=1), include="w2", min_length=2) == ["W2 w0"]


def test_a_prefix_that_is_a_sentence_gets_no_second_full_stop(batch):
    model = spelling_model()
    model.to_words.bias.assign_add(40 * tf.one_hot(END, len(model.schema.vocabulary)))
    assert captions(model, batch, prefix="A dog.", include="DOG") == ["A dog."] * 3


@pytest.mark.parametrize("options", [{"beam": 1}, {"sample": True, "top_k": 1}], ids=str)
def test_after_a_prefix_that_ends_a_sentence_comes_the_usual_caption(batch, options):
    vocabulary = Vocabulary((*tokens_of([" a", " man", " dog", " hot", "!"]), NO_CLOSING), max_length=5)
    model = favour(toy_model(schema=replace(toy_schema(), vocabulary=vocabulary)), ["!", ""], by=-50)
    model.to_words.bias.assign_add(-50 * tf.one_hot(END, len(vocabulary)))
    usual = captions(model, batch, max_length=3, **options)
    assert captions(model, batch, prefix="A dog!", **options) == [f"A dog! {caption}" for caption in usual]


def test_each_forced_word_that_the_model_does_not_know_halves_the_confidence(model, batch):
    for options, factor in [
        ({"include": "dog"}, 1),
        ({"include": "Obama"}, 0.5),
        ({"include": "Žo", "prefix": "Rex"}, 0.25),
    ]:
        found = model.search(batch, DecodingOptions.of(options))
        np.testing.assert_allclose(found["confidence"], factor * model.confidence(batch, found["tokens"]), rtol=1e-5)


def test_ensembles_and_samples_are_steered_a_few_images_at_a_time(model, batch, monkeypatch):
    monkeypatch.setattr(search, "MAX_ROWS", 20)
    ensemble = Ensemble([model, spelling_model(seed=1)], "ab")
    for options in ({"include": ["hot dog"], "n_best": 3}, {"sample": True, "n_best": 10}):
        options |= {"ban": ["man"], "prefix": "Woman"}
        found = [one.text for image in ensemble.decode(batch, DecodingOptions(**options)) for one in image]
        assert len(found) == 3 * options["n_best"] and all(obeys(caption, **options) for caption in found)


def test_a_model_of_whole_words_is_steered_within_them():
    stored = Path(__file__).parents[1] / "stored/1"
    model = keras_vscap.load_model(stored / "model.keras")
    manifest = keras_vscap.CaptionDataset(stored / "data", schema=model.schema).manifest
    options = {"ban": ["SITS", "zebra"], "include": ["hunde", "brown dog"], "prefix": "A", "max_length": 5}
    assert all(obeys(caption, **options) for caption in model.caption_split(manifest, "train", **options).values())
    for wrong, cause in [
        ({"include": "zebra"}, "cannot write 'zebra'"),
        ({"ban": list(model.schema.vocabulary.ids)}, "no way to write"),
        ({"prefix": "A dog", "include": "cat", "max_length": 2}, "take 3 words"),
    ]:
        with pytest.raises(InputError, match=cause):
            model.caption_split(manifest, "train", **wrong)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ban": "man", "include": "MAN"}, "'man' is banned"),
        ({"ban": "man", "prefix": "A man's hat"}, "'man' is banned"),
        ({"ban": "hot dog", "include": "Hot-dog"}, "'hot dog' is banned"),
        ({"ban": "kız", "include": "KIZ"}, "is banned"),
        ({"include": "dog", "sample": True}, "sampling cannot"),
        ({"include": list("abcdef")}, "at most 5"),
        ({"ban": [f"{n:040}" for n in range(101)]}, "4000 characters"),
        ({"prefix": "a" * 251}, "250 characters"),
        ({"ban": [" "]}, "has none"),
        ({"ban": [3]}, "takes text"),
        ({"include": "caf\udce9"}, "not UTF-8"),
        ({"include": ["Rex", "Fido", "Bello"], "beam": 256}, "can be at most"),
        ({"ban": "."}, "no way to write"),
    ],
)
def test_what_cannot_be_met_is_refused(model, batch, options, cause):
    with pytest.raises(InputError, match=cause):
        captions(model, batch, **options)


@pytest.mark.parametrize(
    "typed", ["man\nhot dog\r\n1,000\n", "man;hot dog; 1,000", "man\thot dog|1,000", "man，hot dog、1,000"]
)
def test_a_list_may_be_typed_in_any_usual_way(typed):
    arguments = build_parser().parse_args(["caption", "a", "--ban", typed])
    assert DecodingOptions.of(decoding_options_from(arguments)).ban == ("1,000", "hot dog", "man")


def test_a_family_that_cannot_be_steered_says_so():
    with pytest.raises(InputError, match="takes no decoding options"):
        FAMILIES["hadamard"].decode(None, {}, DecodingOptions(ban="man"))


@pytest.mark.parametrize(
    "command", ["caption a", "evaluate m d", "explain a", "export m --format onnx --out o", "demo"]
)
def test_commands_take_lists_and_repeats(command):
    given = ["--ban", "man, hot dog,", "--ban", "1,000", "--include", "red", "--prefix", "Look, a"]
    options = DecodingOptions.of(decoding_options_from(build_parser().parse_args([*command.split(), *given])))
    assert options == DecodingOptions.of({"ban": ["man", "hot dog", "1,000"], "include": "red", "prefix": "Look, a"})


@pytest.mark.parametrize(("format", "quantize"), [("savedmodel", None), ("tflite", "float16"), ("onnx", None)])
def test_an_export_keeps_its_steering(tmp_path, format, quantize):
    model = favour(spelling_model(), [" man"], by=5)
    options = {"ban": ["man", "café"], "include": ["Žo", "dog"], "prefix": "A hot"}
    model.export(tmp_path / "decoder", format, quantize=quantize, decoder_only=True, **options)
    exported, batch = keras_vscap.load_model(tmp_path / "decoder"), toy_batch(model.schema, images=8)
    found = exported.caption_features(batch["regions"].numpy(), batch["mask"].numpy(), ban=["café", "man"])
    assert all(obeys(caption, **options) for caption in found)
    assert quantize or found == captions(model, batch, **options)
    with pytest.raises(InputError, match="exported with ban="):
        exported.caption_features(batch["regions"].numpy(), ban="dog")
