import keras
import numpy as np
import pytest
from scipy.spatial.distance import pdist

import keras_vscap
from keras_vscap.text.vocabulary import TextSettings, Vocabulary
from keras_vscap.text.word_vectors import start_from_word_vectors
from tests.conftest import SMALL
from tfrecords_tools.errors import InputError

VOCABULARY = Vocabulary.learn(["A dog sees Anna", "A cat runs"], TextSettings())
VECTORS = {"Dog": [1, 0, 2], "cat": [1, 0.5, 2], "anna": [-3, 1, 0], "sees": [0, -2, 1]}


def embedding_from(path, size):
    embedding = keras.layers.Embedding(len(VOCABULARY), size)
    embedding.build()
    start_from_word_vectors(embedding, VOCABULARY, path)
    return embedding.embeddings.numpy()[[VOCABULARY.ids[word.lower()] for word in VECTORS]]


@pytest.mark.parametrize(("header", "size"), [("", 3), ("\ufeff5 3\n", 8)])
def test_distances_between_words_are_kept(tmp_path, header, size):
    lines = [f"{word} {' '.join(map(str, vector))} \n" for word, vector in (VECTORS | {"zebra": [9, 9, 9]}).items()]
    (tmp_path / "vectors.txt").write_text(header + "".join(lines), encoding="utf-8")
    ratios = pdist(embedding_from(tmp_path / "vectors.txt", size)) / pdist(list(VECTORS.values()))
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-3)


@pytest.mark.parametrize("text", ["", "zebra 1 2", "dog 1 2\ncat 1", "dog 1 x\ncat 1 2", "dog 1 nan\ncat 1 2"])
def test_an_unusable_file_is_named(tmp_path, text):
    (tmp_path / "vectors.txt").write_text(text)
    with pytest.raises(InputError, match="vectors.txt has no usable vectors"):
        embedding_from(tmp_path / "vectors.txt", 4)


def test_train_starts_from_them(data, tmp_path):
    (tmp_path / "vectors.txt").write_text("red 1 0\nblue 1 0\nsnow 0 1\n")
    keras_vscap.train(
        data, tmp_path / "run", word_vectors=tmp_path / "vectors.txt", epochs=1, learning_rate=1e-9, **SMALL
    )
    model = keras_vscap.load_model(tmp_path / "run")
    red, blue = model.embedding.embeddings.numpy()[[model.schema.vocabulary.ids[word] for word in ("red", "blue")]]
    np.testing.assert_allclose(red, blue, atol=1e-5)
