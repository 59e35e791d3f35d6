"""Makes room in a trained captioner for the words, attributes and styles of new data."""

import logging
from collections import Counter
from dataclasses import asdict, replace
from typing import Any, TypeVar

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.data.schema import Schema
from keras_vscap.decoding.forcing import teacher_force
from keras_vscap.layers.attribute_detector import fit_detector
from keras_vscap.models.word_by_word import WordByWordCaptioner
from keras_vscap.text import UNKNOWN
from keras_vscap.text.attributes import attribute_words
from keras_vscap.text.vocabulary import TextSettings, common_words
from keras_vscap.text.word_counts import WordCounts, survey
from tfrecords_tools.files import PathLike
from tfrecords_tools.manifest import Manifest

logger = logging.getLogger(__name__)

Model = TypeVar("Model", bound=WordByWordCaptioner)


def extend(model: Model, path: PathLike, **settings: Any) -> tuple[Model, CaptionDataset]:
    """A copy of `model` that can learn the data set at `path`, and that data set. `settings` are `TextSettings`.

    Every weight of the old model is kept, and is the first rows or columns of the new one's.
    """
    text = TextSettings.of({"punctuation": model.schema.vocabulary.punctuation} | settings)
    captions = [caption for entry in Manifest.read(path).entries("train") for caption in entry.captions]
    found = survey(captions, punctuation=text.punctuation)
    data = CaptionDataset(path, schema=_with_words(model, found, text))
    data.schema = data.labels("train").extend(data.schema, takes_styles=hasattr(model, "style_vectors"))

    grown = type(model)(data.schema, dtype=model.dtype_policy, **asdict(model.settings))
    words, attributes, styles = (len(model.schema.vocabulary), len(model.attribute_words), len(model.schema.styles))
    _inherit(grown, model)
    if len(data.schema.vocabulary) > words:
        _share_out_the_unknown(grown, words, data, found)
    if new_attributes := grown.attribute_words[attributes:]:
        word_ids = [data.schema.vocabulary.ids[word] for word in new_attributes]
        fit_detector(grown.detector, word_ids, data.batches("train"), None)
    logger.info(
        "The model gains %d words, %d attributes and %d styles.",
        *(len(data.schema.vocabulary) - words, len(new_attributes), len(data.schema.styles) - styles),
    )
    return grown, data


def _with_words(model: WordByWordCaptioner, found: WordCounts, text: TextSettings) -> Schema:
    vocabulary, old = model.schema.vocabulary.extend(found, text), model.attribute_words
    # From a word's one or two photos, a detector would learn only to know those photos again.
    common = replace(vocabulary, words=tuple(word for word in common_words(found) if word.key in vocabulary.ids))
    attributes = tuple(dict.fromkeys([*old, *attribute_words(common, model.settings.attributes)]))
    schema = replace(model.schema, vocabulary=vocabulary)
    return model.schema if schema == model.schema and attributes == old else replace(schema, attributes=attributes)


def _inherit(grown: WordByWordCaptioner, model: WordByWordCaptioner) -> None:
    """New rows are zero, so that new attributes change nothing until training finds a use for them."""
    # A new word starts halfway from the unknown word to a random one, and a new style likewise from no style.
    parents = {id(grown.embedding.embeddings): UNKNOWN, id(getattr(grown, "style_vectors", None)): 0}
    for new, old in zip(grown.weights, model.weights, strict=True):
        values = np.zeros(new.shape, old.dtype)
        if id(new) in parents:
            values = (new.numpy() + old.numpy()[parents[id(new)]]) / 2**0.5
        values[tuple(map(slice, old.shape))] = old.numpy()
        new.assign(values)


def _share_out_the_unknown(model: WordByWordCaptioner, first: int, data: CaptionDataset, found: WordCounts) -> None:
    """The model has learnt where a rare word may come. Each new word comes there, as often as the captions have it."""
    counts = Counter({word.key: count for word, count in zip(found.words, found.counts, strict=True)})
    shares = np.array([counts[key] for key, number in data.schema.vocabulary.ids.items() if number >= first])
    shares = shares / (counts.total() + len(found.lengths))  # each caption has an end token too

    batch = next(iter(data.batches("train", seed=1)))
    forced = teacher_force(model, model.context(batch), batch["captions"], tf.zeros_like(batch["captions"][..., 0]))
    log_unknown = tf.nn.log_softmax(forced.logits[:, :first])[:, UNKNOWN]
    log_share = float(tf.reduce_logsumexp(log_unknown)) - np.log(len(log_unknown))
    _copy_unknown(model.to_words.bias, first, offsets=np.log(shares) - log_share)
    if model.settings.tied_embedding:
        _copy_unknown(model.embedding.embeddings, first)
    else:
        _copy_unknown(model.to_words.kernel, first, axis=1)


def _copy_unknown(weight: keras.Variable, first: int, axis: int = 0, offsets: np.ndarray | float = 0.0) -> None:
    values = weight.numpy()
    by_word = np.moveaxis(values, axis, 0)
    by_word[first:] = by_word[UNKNOWN] + offsets
    weight.assign(values)
