import numpy as np
import pytest
import scipy.linalg

from keras_vscap.cells.hadamard import Bind, BindSegments, Unbind, UnbindSegments, hadamard_roles, nearest_words
from keras_vscap.text.vocabulary import TextSettings, Vocabulary
from tfrecords_tools.captions import read_captions


def recovered(tokens, table):
    return nearest_words(Unbind(tokens.shape[1])(Bind()(table[tokens])), table).numpy()


@pytest.mark.parametrize(("count", "order"), [(1, 1), (2, 2), (5, 8), (16, 16), (17, 32)])
def test_roles_are_rows_of_the_smallest_hadamard_matrix(count, order):
    np.testing.assert_allclose(hadamard_roles(count), scipy.linalg.hadamard(order)[:count] / order**0.5, atol=1e-7)


def test_binding_is_a_sum_of_outer_products():
    fillers = np.random.default_rng(0).normal(size=(1, 5, 3)).astype("f")
    np.testing.assert_allclose(Bind()(fillers)[0], sum(map(np.outer, fillers[0], hadamard_roles(5))), atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_words_come_back_for_any_table_whose_rows_differ(seed):
    random = np.random.default_rng(seed)
    table = np.outer(np.arange(30), random.normal(size=4)).astype("f")  # all parallel: no cosine could tell them apart
    tokens = random.integers(0, 30, (6, random.integers(1, 20)))
    np.testing.assert_array_equal(recovered(tokens, table), tokens)


@pytest.mark.parametrize(("length", "segment", "order"), [(2048, 128, 16), (10, 3, 4), (5, 8, 1), (9, 2, 8)])
def test_segmented_vectors_come_back(length, segment, order):
    vectors = np.random.default_rng(0).normal(size=(2, length)).astype("f")
    bound = BindSegments(segment)(vectors)
    assert bound.shape == (2, segment, order)
    np.testing.assert_allclose(UnbindSegments(length)(bound), vectors, atol=1e-5)


@pytest.mark.slow
def test_every_flickr8k_caption_comes_back(shared):
    captions = [row.text for row in read_captions(shared / "flickr8k/Flickr8k.token.txt").captions]
    vocabulary = Vocabulary.learn(captions, TextSettings(min_count=1, max_length=64))
    ids = vocabulary.encode(captions)
    table = np.random.default_rng(0).normal(size=(len(vocabulary), 8)).astype("f")
    for start in range(0, len(captions), 1000):
        some = ids[start : start + 1000]
        fillers = Unbind(64)(Bind()(table[some.to_tensor(shape=[None, 64])])).numpy()
        real = fillers[np.arange(64) < some.row_lengths().numpy()[:, None]]
        # Equal fillers have one nearest word, so each is looked up once.
        distinct, places = np.unique(real.round(3), axis=0, return_inverse=True)
        np.testing.assert_array_equal(nearest_words(distinct, table).numpy()[places], some.values)
