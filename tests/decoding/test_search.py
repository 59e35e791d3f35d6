import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from keras_vscap.decoding.chunks import categorical, likeliest
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.decoding.sampling import greedy, roll_out, scheduled_sampler
from keras_vscap.text import END, FIRST_WORD, PAD, START, UNKNOWN
from keras_vscap.text.tokens import Token
from keras_vscap.text.vocabulary import Vocabulary
from tests.toys import toy_batch, toy_model, toy_schema
from tfrecords_tools.errors import InputError

WORDS, LENGTH, SEED = 3, 3, tf.constant([1, 2])
SENTENCES = [
    words
    for length in range(1, LENGTH + 1)
    for words in itertools.product(range(FIRST_WORD, FIRST_WORD + WORDS), repeat=length)
]


@pytest.fixture(scope="module")
def model():
    return toy_model(schema=toy_schema(WORDS, LENGTH))


@pytest.fixture(scope="module")
def batch(model):
    return toy_batch(model.schema)


@pytest.fixture(scope="module")
def every_score(model, batch):
    """The log-probability of every possible caption of each image."""
    tokens = [[*words, END] + [PAD] * (LENGTH - len(words)) for words in SENTENCES]
    return model(batch | {"captions": tf.constant([tokens] * 3)}).numpy()


def search(model, batch, **options):
    found = model.search(batch, DecodingOptions(**options), SEED)
    sentences = [[tuple(row[row >= FIRST_WORD]) for row in image] for image in found["tokens"].numpy()]
    return sentences, found["score"].numpy()


def repeats(words, order):
    ngrams = [words[start : start + order] for start in range(len(words) - order + 1)]
    return len(set(ngrams)) < len(ngrams)


@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        ({"length_penalty": 0.0}, lambda words: True),
        ({"length_penalty": 1.0}, lambda words: True),
        ({"min_length": 2, "max_length": 2}, lambda words: len(words) == 2),
        ({"no_repeat_ngram": 1, "length_penalty": 2.0}, lambda words: not repeats(words, 1)),
        ({"no_repeat_ngram": 2, "min_length": 3}, lambda words: len(words) == 3 and not repeats(words, 2)),
    ],
)
def test_a_wide_beam_equals_exhaustive_search(model, batch, every_score, options, allowed):
    kept = [number for number, words in enumerate(SENTENCES) if allowed(words)]
    sentences, scores = search(model, batch, beam=64, n_best=len(kept), **options)
    for image, exact in enumerate(every_score):
        power = DecodingOptions(**options).length_penalty
        ranked = sorted(kept, key=lambda n: -exact[n] / (len(SENTENCES[n]) + 1) ** power)  # noqa: B023
        assert sentences[image] == [SENTENCES[number] for number in ranked]
        np.testing.assert_allclose(scores[image], exact[ranked], atol=1e-4)


def test_three_ways_of_being_greedy_agree(model, batch):
    styles = tf.zeros([3, 1], tf.int32)
    rolled = roll_out(model, model.context(batch), styles, greedy).tokens
    np.testing.assert_array_equal(model.search(batch, DecodingOptions(beam=1))["tokens"], rolled)
    assert search(model, batch, sample=True, top_k=1)[0] == search(model, batch, beam=1)[0]
    assert search(model, batch, sample=True, top_p=1e-6)[0] == search(model, batch, beam=1)[0]


@pytest.mark.parametrize("temperature", [0.5, 1.0, 3.0])
def test_samples_follow_the_model(batch, temperature):
    model = toy_model(schema=toy_schema(WORDS, max_length=1), tied_embedding=False)
    model.to_words.kernel.assign(0 * model.to_words.kernel)
    model.to_words.bias.assign([9, 9, 0, 9, 0, 1, 2])
    sentences, _ = search(model, batch, sample=True, n_best=256, temperature=temperature)
    counts = Counter(itertools.chain(*sentences))
    expected = np.exp(np.arange(3) / temperature) / np.exp(np.arange(3) / temperature).sum()
    np.testing.assert_allclose([counts[(FIRST_WORD + n,)] / 768 for n in range(3)], expected, atol=0.06)


@pytest.mark.parametrize("options", [{"beam": 1}, {"beam": 4, "n_best": 4}, {"sample": True, "temperature": 100}])
def test_special_tokens_are_never_emitted(batch, options):
    model = toy_model(schema=toy_schema(WORDS, LENGTH))
    model.to_words.bias.assign([30, 30, 20, 30, 0, 0, 0])
    tokens = model.search(batch, DecodingOptions(**options), SEED)["tokens"].numpy()
    assert not np.isin(tokens, [START, UNKNOWN]).any()
    assert (tokens[..., 0] >= FIRST_WORD).all()
    assert ((tokens == END).sum(-1) == 1).all()


def test_n_best_stops_at_the_captions_that_exist(model, batch):
    found = model.decode(batch, DecodingOptions(n_best=8, max_length=1))
    assert [sorted(candidate.text for candidate in image) for image in found] == [["W0", "W1", "W2"]] * 3


def test_scheduled_sampling_keeps_lengths_and_swaps_at_its_rate():
    model = toy_model(schema=toy_schema(40, 8))
    batch = toy_batch(model.schema, images=20, captions=10)
    captions, styles = batch["captions"].numpy(), tf.zeros([20, 10], tf.int32)
    for rate in (0.0, 0.3):
        choose = scheduled_sampler(SEED, batch["captions"], rate)
        fed = roll_out(model, model.context(batch), styles, choose).tokens.numpy()
        np.testing.assert_array_equal(fed >= FIRST_WORD, captions >= FIRST_WORD)
        assert (fed != captions)[captions >= FIRST_WORD].mean() == pytest.approx(rate, abs=0.05)


@pytest.mark.parametrize("options", [{"beam": 0}, {"min_length": 5, "max_length": 4}, {"top_k": 3}, {"baem": 2}])
def test_senseless_options_are_refused(options):
    with pytest.raises(InputError, match=f"{next(iter(options))}"):
        DecodingOptions.of(options)


@pytest.mark.parametrize(("size", "count"), [(50, 3), (960, 3), (2923, 1), (2923, 5), (10_001, 12)])
def test_the_likeliest_words_are_those_of_a_full_sort(size, count):
    scores = np.random.default_rng(size).normal(-20, 3, (7, size)).astype("f")
    scores[0, :count], scores[1, -count:] = np.arange(count), np.arange(count)  # all in one chunk
    values, words = likeliest(tf.constant(scores), count)
    np.testing.assert_array_equal(words, np.argsort(-scores)[:, :count])
    np.testing.assert_array_equal(values, -np.sort(-scores)[:, :count])


def test_draws_by_chunks_follow_the_distribution():
    chances = np.zeros((2, 1003))
    chances[0, [0, 79, 80, 1002]], chances[1, [5, 6, 500]] = (0.1, 0.2, 0.3, 0.4), (0.05, 0.45, 0.5)
    drawn = categorical(tf.math.log(chances.astype("f")) + 7, 10_000, SEED).numpy()
    shares = np.array([np.bincount(row, minlength=1003) for row in drawn]) / 10_000
    np.testing.assert_allclose(shares, chances, atol=0.015)
    assert not shares[chances == 0].any()


@pytest.mark.parametrize("length_penalty", [0.0, 0.5, 2.0])
def test_stopping_early_loses_no_better_caption(length_penalty):
    model = toy_model(schema=toy_schema(words=6, max_length=8))
    batch = toy_batch(model.schema, images=20)
    every_place = search(model, batch, beam=5, n_best=5, length_penalty=length_penalty)[0]
    assert search(model, batch, beam=5, length_penalty=length_penalty)[0] == [best[:1] for best in every_place]


@pytest.mark.parametrize(
    "options", [{"min_length": 2, "max_length": 2}, {"no_repeat_ngram": 1}, {"no_repeat_ngram": 2}]
)
def test_lengths_and_repeats_count_words_not_pieces(options):
    pieces = (Token("a", "a"), Token("b", "b"), Token("x", "x", is_word=False, joins_previous=True))
    model = toy_model(schema=replace(toy_schema(), vocabulary=Vocabulary(pieces, max_length=4, spare_tokens=8)))
    model.to_words.bias.assign([0, 0, -3, 0, 1, 1, 1])
    found = model.decode(toy_batch(model.schema), DecodingOptions(sample=True, n_best=100, seed=0, **options))
    captions = [tuple(candidate.text.split()) for image in found for candidate in image]
    assert any("xxx" in word for words in captions for word in words)
    if order := options.get("no_repeat_ngram"):
        assert not any(repeats(words, order) for words in captions if words[0][0] != "x")
        assert any(repeats(words, order - 1) for words in captions)
    else:
        assert {len(words) for words in captions} == {2}
