"""The captioner on coupled recurrent units (Sur, arXiv 1911.10132)."""

from dataclasses import dataclass
from typing import Any, Literal

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.cells.base import SplitCell, linear
from keras_vscap.cells.plain import PlainLSTMCell
from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.data.schema import Schema
from keras_vscap.decoding.contract import Context, Features, Reading
from keras_vscap.layers.pooling import ImageSummary
from keras_vscap.models.grammar import CoupledSettings, GrammarCaptioner
from keras_vscap.utils.settings import bounded, share
from tfrecords_tools.errors import InputError

TAG_SIZE = 32
NOISE, NOISE_SEED = 0.001, 0  # of the random first state


@dataclass(frozen=True)
class CRURSettings(CoupledSettings):
    closed: bool = True
    decoder: Literal["shallow", "deep"] = "shallow"
    hidden_size: int = bounded(256, 1)  # of the decoder
    feedback: Literal["embedding", "mlp", "memory", "tags"] = "embedding"
    first_state: Literal["zeros", "random", "image", "attributes"] = "image"
    normalization: Literal["image", "dataset"] = "dataset"  # whose mean is subtracted
    product_dropout: float = share(0.3)


@keras.saving.register_keras_serializable("keras_vscap")
class CRUR(GrammarCaptioner):
    """Cells, from the bottom: a memory for that feedback, the coupled cell, and an LSTM for the deep decoder."""

    Settings = CRURSettings

    def __init__(self, schema: Schema, **kwargs: Any) -> None:
        super().__init__(schema, **kwargs)
        settings, attribute_count = self.settings, len(self.attribute_words)
        self.summarize = ImageSummary(
            schema.feature_size, settings.whole_photo, own_mean=settings.normalization == "image"
        )
        size = self.summarize.size
        self.drop_product = keras.layers.Dropout(settings.product_dropout, dtype=self.dtype_policy)

        word_size = self._build_feedback()
        coupled = self.coupled_cell(word_size, closed=settings.closed, fixed_size=size + attribute_count)
        coupled.build((None, word_size + coupled.structure_inputs))
        below = [self._lstm(word_size, word_size)] if settings.feedback == "memory" else []
        above = [self._lstm(coupled.output_size, settings.hidden_size)] if settings.decoder == "deep" else []
        self.cells, self._coupled_level = [*below, coupled, *above], len(below)
        if not above:
            self.mlp = linear(self, coupled.output_size, settings.hidden_size, bias=True, activation="tanh")
        if settings.first_state in ("image", "attributes"):
            self.first_context = linear(self, size, coupled.context.size)
            source_size = size if settings.first_state == "image" else attribute_count
            self.first_structure = linear(self, source_size, coupled.structure.size)
        self.finish_building(settings.hidden_size)

    def _build_feedback(self) -> int:
        """Returns the size of what stands for the previous word."""
        size, feedback = self.settings.embedding_size, self.settings.feedback
        if feedback == "mlp":
            self.word_mlp = linear(self, size, size, bias=True, activation="relu")
        if feedback != "tags":
            return size
        if not self.schema.tags:
            raise InputError("feedback=tags needs parts of speech, which take English captions and the tagger.")
        self.tag_vectors = self.add_weight((len(self.schema.tags), TAG_SIZE), keras.initializers.RandomNormal(0, 1))
        return size + TAG_SIZE

    def _lstm(self, input_size: int, units: int) -> SplitCell:
        cell = PlainLSTMCell(units, dtype=self.dtype_policy)
        cell.build((None, input_size))
        return cell

    def adapt(self, data: CaptionDataset) -> None:
        super().adapt(data)
        self.summarize.adapt(data.features("train"))

    def context(self, features: Features, training: bool = False) -> Context:
        mean = self.summarize(features["regions"], features["mask"])
        mean = self.drop_features(tf.cast(mean, self.compute_dtype), training=training)
        attributes = self.drop_attributes(tf.cast(self.attributes(features), self.compute_dtype), training=training)

        images, level = keras.ops.shape(mean)[0], self._coupled_level
        memories: list = [{} for _ in self.cells]
        memories[level] = self.cells[level].remember(tf.concat([mean, attributes], axis=1))
        hidden = [tf.zeros([images, cell.hidden_size], mean.dtype) for cell in self.cells]
        if self.settings.first_state == "random":
            hidden[level] += np.random.default_rng(NOISE_SEED).uniform(-NOISE, NOISE, hidden[level].shape[1])
        elif self.settings.first_state != "zeros":
            source = mean if self.settings.first_state == "image" else attributes
            hidden[level] = tf.concat([self.first_context(mean), self.first_structure(source)], axis=1)
        return Context(memories, [cell.start(part) for cell, part in zip(self.cells, hidden, strict=True)], images)

    def feed(self, level: int, reading: Reading, training: bool = False) -> tf.Tensor:
        if level > self._coupled_level:
            return self.drop_product(reading.below, training=training)
        words = super().feed(level, reading, training)
        if level < self._coupled_level:
            return words
        if self.settings.feedback == "mlp":
            words = self.word_mlp(words)
        elif self.settings.feedback == "tags":
            tags = tf.gather(self.schema.word_tags, reading.words)
            words = tf.concat([words, self.look_up(self.tag_vectors, tags)], axis=1)
        return self.with_grammar(words, words, reading.styles)

    def logits(self, outputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        if self.settings.decoder == "shallow":
            outputs = self.mlp(self.drop_product(outputs, training=training))
        return super().logits(outputs, training)
