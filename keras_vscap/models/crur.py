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
from keras_vscap.layers.pooling import Centring, ImageSummary
from keras_vscap.models.captioner import CaptionerSettings
from keras_vscap.models.coupled import CoupledSettings, add_coupled_cell, coupled_input
from keras_vscap.models.word_by_word import WordByWordCaptioner
from keras_vscap.utils.settings import added, share, size
from tfrecords_tools.errors import InputError

TAG_SIZE = 32


@dataclass(frozen=True)
class CRURSettings(CoupledSettings):
    closed: bool = True
    decoder: Literal["shallow", "deep"] = "shallow"
    hidden_size: int = size(256)  # of the decoder
    feedback: Literal["embedding", "mlp", "memory", "tags"] = "embedding"
    first_state: Literal["zeros", "random", "image", "attributes"] = "image"
    normalization: Centring = "dataset"  # whose mean is subtracted
    image_scale: float = added(0.25, before=1.0, bounds=(0, 10))  # at 1 the image saturates the context unit's gates
    product_dropout: float = share(0.0)  # a shallow decoder has `output_dropout` just after it
    tied_embedding: bool = True


@keras.saving.register_keras_serializable("keras_vscap")
class CRUR(WordByWordCaptioner):
    """Coupled recurrent units: a context unit for what to say, and a structure unit for its grammar.

    Its cells, from the bottom, are a memory if that is the `feedback`, the coupled cell, and an LSTM if the
    `decoder` is deep.

    Args:
        schema: What the model reads and writes. `for_dataset` takes it from a data set.
        **kwargs: Fields of `CRURSettings`, and Keras's `name` and `dtype`.

    Example:
        ```python
        model = CRUR.for_dataset(CaptionDataset("data/mine"), merge="tensor_matrix", decoder="deep")
        ```
    """

    Settings = CRURSettings
    settings: CRURSettings

    def __init__(self, schema: Schema, **kwargs: Any) -> None:
        super().__init__(schema, **kwargs)
        settings, attribute_count = self.settings, len(self.attribute_words)
        self.summarize = ImageSummary(
            schema.feature_size, settings.whole_photo, settings.normalization, name="image_summary"
        )
        summary_size = self.summarize.size
        self.drop_product = self.dropout("product_dropout")

        word_size = self._build_feedback()
        coupled = add_coupled_cell(
            self, settings, word_size, closed=settings.closed, fixed_size=summary_size + attribute_count
        )
        coupled.build((None, word_size + coupled.structure_inputs))
        below = [self._lstm("memory", word_size, word_size)] if settings.feedback == "memory" else []
        above = [self._lstm("decoder", coupled.output_size, settings.hidden_size)] if settings.decoder == "deep" else []
        self.cells, self._coupled_level = [*below, coupled, *above], len(below)
        if not above:
            self.mlp = linear(
                self, coupled.output_size, settings.hidden_size, bias=True, activation="tanh", name="decoder"
            )
        if settings.first_state in ("image", "attributes"):
            self.first_context = linear(self, summary_size, coupled.context.size, name="context_first_state")
            source_size = summary_size if settings.first_state == "image" else attribute_count
            self.first_structure = linear(self, source_size, coupled.structure.size, name="structure_first_state")
        self.finish_building(settings.hidden_size)

    def _build_feedback(self) -> int:
        """Returns the size of what stands for the previous word."""
        width, feedback = self.settings.embedding_size, self.settings.feedback
        if feedback == "mlp":
            self.word_mlp = linear(self, width, width, bias=True, activation="relu", name="feedback")
        if feedback != "tags":
            return width
        if not self.schema.tags:
            raise InputError("feedback=tags needs parts of speech, which take English captions and the tagger.")
        shape = (len(self.schema.tags), TAG_SIZE)
        self.tag_vectors = self.add_weight(shape, keras.initializers.RandomNormal(0, 1), name="tags")
        return width + TAG_SIZE

    def _lstm(self, name: str, input_size: int, units: int) -> SplitCell:
        cell = PlainLSTMCell(units, dtype=self.dtype_policy, name=name)
        cell.build((None, input_size))
        return cell

    @classmethod
    def schema_of(cls, data: CaptionDataset, settings: CaptionerSettings) -> Schema:
        assert isinstance(settings, CRURSettings)
        return data.labelled_schema(styles=settings.styles, tags=settings.tags or settings.feedback == "tags")

    def adapt(self, data: CaptionDataset, bfloat16: bool = False) -> None:
        super().adapt(data, bfloat16)
        self.summarize.adapt(self.encoded(data.features("train")))

    def context(self, features: Features, training: bool = False) -> Context:
        features = self.visible(features, training)
        mean = self.settings.image_scale * self.summarize(features["regions"], features["mask"])
        mean = self.drop_features(tf.cast(mean, self.compute_dtype), training=training)
        attributes = self.drop_attributes(tf.cast(self.attributes(features), self.compute_dtype), training=training)

        images, level = keras.ops.shape(mean)[0], self._coupled_level
        memories: list = [{} for _ in self.cells]
        memories[level] = self.cells[level].remember(tf.concat([mean, attributes], axis=1))
        hidden = [tf.zeros([images, cell.hidden_size], mean.dtype) for cell in self.cells]
        if self.settings.first_state == "random":
            noise, seed = self.schema.constants.first_state_noise, self.schema.constants.first_state_seed
            hidden[level] += np.random.default_rng(seed).uniform(-noise, noise, hidden[level].shape[1])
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
        return coupled_input(self, words, words, reading.styles)

    def logits(self, outputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        if self.settings.decoder == "shallow":
            outputs = self.mlp(self.drop_product(outputs, training=training))
        return super().logits(outputs, training)
