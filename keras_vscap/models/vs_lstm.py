"""The Visual-Semantic LSTM (Li and Chen, IJCAI 2018)."""

import itertools
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.cells.attribute_gate import AttributeGate, as_input, evidence, hinted, uncertain
from keras_vscap.cells.base import State, linear
from keras_vscap.cells.semantic import AttendingCell, AttentionOnlyCell, SemanticCell
from keras_vscap.cells.visual import VisualCell
from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.data.schema import Schema
from keras_vscap.decoding.contract import Context, Features, Reading
from keras_vscap.decoding.naming import recognize
from keras_vscap.layers.name_detector import NameDetector
from keras_vscap.layers.normalization import by_kind, region_normalization
from keras_vscap.layers.pooling import masked_mean
from keras_vscap.models.captioner import CaptionerSettings
from keras_vscap.models.word_by_word import WordByWordCaptioner, WordByWordSettings
from keras_vscap.text import END, NAME
from keras_vscap.text.names import NUMBERS, ROLES
from keras_vscap.utils.settings import added, size
from keras_vscap.vision.name_vectors import reads_text, text_vectors

HUB_BATCHES = 20  # of photos, which show the names that are near to every photo
STYLE_SCALE = 0.5  # against 1 for the words that a style is added to


@dataclass(frozen=True)
class AttentionSettings(WordByWordSettings):
    hidden_size: int = size(256)
    region_size: int = size(256, low=0)  # regions pass through a layer of this size; 0 leaves them as they are
    attention_size: int = size(128)
    visual_cell: bool = True
    tied_embedding: bool = True
    residual: bool = added(True, before=False)  # the top cell's input also goes round it
    attribute_gate: bool = added(True, before=False)

    @property
    def reads_whole_photo(self) -> bool:
        return self.whole_photo


@dataclass(frozen=True)
class VSLSTMSettings(AttentionSettings):
    semantic_cell: bool = True
    # In SCST: the weight of a loss that draws the attention to where the detector sees each word.
    grounding_weight: float = added(0.0, before=0.0, bounds=(0, 10))
    styles: bool = False  # learn the captions' styles, and write the one that is asked for

    @property
    def writes_names(self) -> bool:
        return self.attribute_gate and not self.batch_norm

    @property
    def reads_whole_photo(self) -> bool:
        """Only the two cells read the image's summary."""
        return self.whole_photo and (self.visual_cell or self.semantic_cell)


class AttentionCaptioner(WordByWordCaptioner):
    """The visual cell, under a cell that attends to regions and reads the attributes."""

    settings: AttentionSettings

    def __init__(self, schema: Schema, **kwargs: Any) -> None:
        super().__init__(schema, **kwargs)
        settings, feature_size = self.settings, schema.feature_size
        self.normalize = region_normalization(self, feature_size) if settings.batch_norm else None
        self.embed_regions = self.embed_whole_photo = None
        if settings.region_size:
            embedding = partial(linear, self, feature_size, settings.region_size, bias=True, activation="relu")
            self.embed_regions = embedding(name="region_embedding")
            self.embed_whole_photo = None if settings.batch_norm else embedding(name="first_region_embedding")
        region_size = settings.region_size or feature_size
        self.from_whole_photo = None
        if settings.reads_whole_photo:
            self.from_whole_photo = linear(self, feature_size, region_size, name="whole_photo_embedding")

        cells, input_size = [], settings.embedding_size
        if settings.visual_cell:
            cells.append(VisualCell(settings.hidden_size, region_size, dtype=self.dtype_policy, name="visual_cell"))
            cells[0].build((None, input_size))
            input_size = settings.hidden_size
        self.cells = [*cells, self.attending_cell(input_size, region_size)]
        self.to_first_states = [
            linear(self, region_size, cell.hidden_size, bias=True, activation="tanh", name=f"{cell.name}_first_state")
            for cell in self.cells
            if cell.recurrent_count
        ]
        self.attending_level, output_size = len(cells), self.cells[-1].output_size
        if settings.attribute_gate:
            self.hinted_columns, span = self._gate_columns, len(self._gate_columns)
            has_slot = schema.vocabulary.has_name_slot
            self.cells.append(
                AttributeGate(
                    output_size, span, schema.constants, has_slot, dtype=self.dtype_policy, name="attribute_gate"
                )
            )
        if schema.names:
            self.slot_vectors = self.add_weight((len(ROLES) + len(NUMBERS), region_size), "zeros", name="name_slots")
            if reads_text(schema.encoder):
                self.name_detector = NameDetector(feature_size, len(schema.names), name="name_detector")
        self.finish_building(output_size)

    def adapt(self, data: CaptionDataset, bfloat16: bool = False) -> None:
        super().adapt(data, bfloat16)
        if self.name_detector is not None:
            names = self.schema.names
            batches = list(self.encoded(data.features("train")).take(HUB_BATCHES))
            self.name_detector.adapt(
                vectors=text_vectors([name.text for name in names]),
                commonness=np.array([name.commonness for name in names]),
                photos=np.concatenate([batch["regions"][:, 0] for batch in batches]),
                attributes=np.concatenate(list(map(self.attributes, batches))),
                scale=self.schema.constants.name_scale,
            )

    def support(self, features: Features, tokens: tf.Tensor) -> tf.Tensor:
        support = super().support(features, tokens)
        if self.name_detector is None:
            return support
        chance = recognize(self, tf.cast(features["regions"][:, 0], tf.float32)).kind_chance
        return support + self.schema.constants.recognition_support * (chance[:, None] - 0.5)

    @cached_property
    def _gate_columns(self) -> np.ndarray:
        """`attribute_columns` up to the last attribute's token, and only for each word's usual spelling."""
        columns = self.attribute_columns
        usual = np.isin(np.arange(len(columns)), list(self.schema.vocabulary.ids.values()))
        last = max(END + 1, *np.flatnonzero(columns * usual), 0)
        return (columns * usual)[: last + 1]

    def attending_cell(self, input_size: int, region_size: int) -> AttendingCell:
        """The top cell, built."""
        raise NotImplementedError

    def encode_regions(self, features: Features, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """The regions V that the cells read, and their summary v̄."""
        if self.normalize is None:
            normalized = self.detector.normalize(features["regions"])
        else:
            normalized = self.normalize(features["regions"], mask=features["mask"], training=training)
        if training:  # the images share one mask, since random numbers are slow to make
            normalized = tf.cast(normalized, self.compute_dtype)
            normalized *= self.drop_features(tf.ones_like(normalized[:1]), training=True)
        regions = normalized
        if self.embed_regions is not None:
            regions = by_kind(self.embed_whole_photo, self.embed_regions, normalized)
        mean = masked_mean(regions, features["mask"])
        if self.from_whole_photo is not None:
            mean += self.schema.constants.whole_photo_share * self.from_whole_photo(normalized[:, 0])
        return regions, mean

    def attributes(self, features: Features) -> tf.Tensor:
        attributes = super().attributes(features)
        if not self.settings.attribute_gate:
            return attributes
        return (
            tf.clip_by_value(attributes, 0, 1)
            if "attributes" in features
            else uncertain(attributes, self.schema.constants)
        )

    def context(self, features: Features, training: bool = False) -> Context:
        features, constants = self.visible(features, training), self.schema.constants
        mask, attributes = features["mask"], self.attributes(features)
        if self.settings.attribute_gate and "hints" in features:
            attributes = hinted(attributes, features["hints"])
        regions, mean = self.encode_regions(features, training)
        slot = features.get("name_slot", tf.zeros_like(mask[:, 0], tf.int32))
        if self.schema.names:
            mean += constants.name_slot_gain * tf.cast(self._slot_vector(slot), mean.dtype)
        read = self.drop_attributes(attributes, training=training)
        if self.settings.attribute_gate:
            read = as_input(attributes, tf.cast(read, tf.float32), constants)

        *visual, attending = self.cells[: self.attending_level + 1]
        memories = [*(cell.remember(mean) for cell in visual), attending.remember(regions, mask, read)]
        states: list[State] = [() for _ in memories]
        for level, to_first_state in enumerate(self.to_first_states):
            states[level] = self.cells[level].start(to_first_state(mean))
        if self.settings.attribute_gate:
            by_token = self._evidence_by_token(attributes, mask, slot, features.get("name_columns"))
            memories, states = [*memories, {}], [*states, (tf.cast(by_token, self.compute_dtype),)]
        return Context(memories, states, keras.ops.shape(mask)[0])

    def _slot_vector(self, slot: tf.Tensor) -> tf.Tensor:
        """Its role's and its number's together, so that a pair which no caption has is understood too."""
        pairs = itertools.product(range(len(ROLES)), range(len(ROLES), len(ROLES) + len(NUMBERS)))
        rows = tf.gather(np.array([(0, 0), *pairs], np.int32), slot)
        vectors = tf.cast(self.look_up(self.slot_vectors, rows), tf.float32)
        return tf.reduce_sum(vectors, axis=1) * tf.cast(slot > 0, tf.float32)[:, None]

    def _evidence_by_token(
        self, attributes: tf.Tensor, mask: tf.Tensor, slot: tf.Tensor, name_columns: tf.Tensor | None
    ) -> tf.Tensor:
        """To the gate, a name is one more attribute: certain where there is one, and else ruled out."""
        schema, columns = self.schema, self._gate_columns
        found = evidence(attributes, self.detector.usual(mask), schema.constants)
        if not schema.vocabulary.has_name_slot:
            return tf.gather(tf.pad(found, [[0, 0], [1, 0]]), columns, axis=1)
        is_replaced = (tf.gather(schema.attributes_replaced, slot) > 0) & (attributes < 1)
        found = tf.where(is_replaced, tf.minimum(found, 0.0), found)
        if name_columns is not None:  # or it would write "a brown brown bear"
            is_in_name = tf.expand_dims(name_columns, 2) == tf.range(1, 1 + self.attribute_count)
            is_in_name = tf.reduce_max(tf.cast(is_in_name, tf.int32), axis=1) * slot[:, None] > 0
            found = tf.where(is_in_name & (attributes < 1), schema.constants.ruled_out, found)
        of_name = tf.where(slot > 0, schema.constants.certain, schema.constants.ruled_out)[:, None]
        columns = np.where(np.arange(len(columns)) == NAME, 1 + self.attribute_count, columns).astype(np.int32)
        return tf.gather(tf.concat([tf.pad(found, [[0, 0], [1, 0]]), of_name], axis=1), columns, axis=1)

    def feed(self, level: int, reading: Reading, training: bool = False) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
        if level > self.attending_level:
            return reading.below, reading.words
        return super().feed(level, reading, training)

    def logits(self, outputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not self.settings.attribute_gate:
            return super().logits(outputs, training)
        span = len(self._gate_columns)
        hidden, bonuses = tf.split(outputs, [outputs.shape[1] - span, span], axis=1)
        bonuses = tf.pad(tf.cast(bonuses, tf.float32), [[0, 0], [0, len(self.schema.vocabulary) - span]])
        return super().logits(hidden, training) + bonuses


@keras.saving.register_keras_serializable("keras_vscap")
class VSLSTM(AttentionCaptioner):
    """The Visual-Semantic LSTM: a visual cell, gated attention over regions, and detected attributes.

    Args:
        schema: What the model reads and writes. `for_dataset` takes it from a data set.
        **kwargs: Fields of `VSLSTMSettings`, and Keras's `name` and `dtype`.

    Example:
        ```python
        data = CaptionDataset("data/mine")
        model = VSLSTM.for_dataset(data, hidden_size=128)
        model.compile(optimizer="adam")
        model.fit(data.batches("train"))
        ```
    """

    Settings = VSLSTMSettings
    settings: VSLSTMSettings

    @classmethod
    def schema_of(cls, data: CaptionDataset, settings: CaptionerSettings) -> Schema:
        has_styles = isinstance(settings, VSLSTMSettings) and settings.styles
        return data.labelled_schema(tags=False) if has_styles else data.schema

    def attending_cell(self, input_size: int, region_size: int) -> AttendingCell:
        settings = self.settings
        if settings.styles:
            self.add_styles(settings.embedding_size, STYLE_SCALE)
        kind = partial(SemanticCell, residual=settings.residual) if settings.semantic_cell else AttentionOnlyCell
        cell = kind(
            units=settings.hidden_size,
            region_size=region_size,
            attribute_count=len(self.attribute_words),
            attention_size=settings.attention_size,
            dtype=self.dtype_policy,
            name="semantic_cell" if settings.semantic_cell else "attention_cell",
        )
        cell.build((None, input_size))
        return cell

    def feed(self, level: int, reading: Reading, training: bool = False) -> tf.Tensor:
        inputs = super().feed(level, reading, training)
        if level == 0 and self.settings.styles:
            return inputs + self.look_up(self.style_vectors, reading.styles)
        return inputs
