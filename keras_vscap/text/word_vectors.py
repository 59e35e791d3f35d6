"""Starts an embedding from word vectors in the text format of GloVe, word2vec and fastText."""

import logging

import keras
import numpy as np

from keras_vscap.text import FIRST_WORD
from keras_vscap.text.vocabulary import Vocabulary
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, as_path, local_copy

logger = logging.getLogger(__name__)


def read_word_vectors(path: PathLike, vocabulary: Vocabulary) -> tuple[list[int], np.ndarray]:
    """The ids of the vocabulary's words that the file has, in any case, and their vectors."""
    vectors: dict[str, list[str]] = {}
    with local_copy(as_path(path)).open(encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines):
            word, _, values = line.replace("\t", " ").partition(" ")
            is_header = number == 0 and len(values.split()) == 1
            if word.lower() in vocabulary.ids and not is_header:
                vectors.setdefault(word.lower(), values.split())  # these files list frequent spellings first
    words = {number: token.key for number, token in enumerate(vocabulary.tokens, FIRST_WORD) if token.is_word}
    found = {number: vectors[key] for number, key in words.items() if key in vectors}
    try:
        table = np.array(list(found.values()), np.float32)
        if len(found) < 2 or not np.isfinite(table).all() or not table.std(axis=0).any():
            raise ValueError
    except ValueError as error:
        raise InputError(
            f"{path} has no usable vectors for the captions' words. Give text with a word and its numbers on each line."
        ) from error
    return list(found), table


def start_from_word_vectors(embedding: keras.layers.Embedding, vocabulary: Vocabulary, path: PathLike) -> None:
    """Gives the file's words its vectors, turned to the embedding's size and spread. Other tokens stay random."""
    ids, vectors = read_word_vectors(path, vocabulary)
    table, centred = embedding.embeddings.numpy(), vectors - vectors.mean(axis=0)
    axes = np.linalg.svd(centred, full_matrices=False).Vh[: table.shape[1]]  # the principal ones, if not all fit
    turned = centred @ axes.T @ keras.initializers.Orthogonal()((len(axes), table.shape[1])).numpy()
    table[ids] = turned * table.std() / turned.std()
    embedding.embeddings.assign(table)
    logger.info("%d of %d words start from %s.", len(ids), sum(token.is_word for token in vocabulary.tokens), path)
