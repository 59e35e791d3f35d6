"""The Visual-Semantic LSTM (Li and Chen, IJCAI 2018)."""

from dataclasses import dataclass, replace
from typing import Any

import keras
import tensorflow as tf

from keras_vscap.cells.base import State, linear
from keras_vscap.cells.semantic import AttendingCell, AttentionOnlyCell, SemanticCell
from keras_vscap.cells.visual import VisualCell
from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.data.schema import Schema
from keras_vscap.decoding.contract import Context, Features, Reading
from keras_vscap.layers.normalization import region_normalization
from keras_vscap.layers.pooling import masked_mean
from keras_vscap.models.word_by_word import WordByWordCaptioner, WordByWordSettings
from keras_vscap.utils.settings import bounded

WHOLE_SHARE = 0.25  # at full strength the whole photo would saturate the first cell's gates
STYLE_SCALE = 0.5  # against 1 for the words that a style is added to


@dataclass(frozen=True)
class AttentionSettings(WordByWordSettings):
    hidden_size: int = bounded(256, 1)
    region_size: int = bounded(256)  # regions pass through a layer of this size; 0 leaves them as they are
    attention_size: int = bounded(128, 1)
    visual_cell: bool = True

    @property
    def reads_whole_photo(self) -> bool:
        return self.whole_photo


@dataclass(frozen=True)
class VSLSTMSettings(AttentionSettings):
    tied_embedding: bool = True
    semantic_cell: bool = False  # on a few thousand photos, the model is better and faster without it
    styles: bool = False  # learn the captions' styles, and write the one that is asked for

    @property
    def reads_whole_photo(self) -> bool:
        """Only the two cells read the image's summary."""
        return self.whole_photo and (self.visual_cell or self.semantic_cell)


class AttentionCaptioner(WordByWordCaptioner):
    """The visual cell, under a cell that attends to regions and reads the attributes."""

    def __init__(self, schema: Schema, **kwargs: Any) -> None:
        super().__init__(schema, **kwargs)
        settings, size = self.settings, schema.feature_size
        self.normalize = region_normalization(self, size)
        self.embed_regions = None
        if settings.region_size:
            self.embed_regions = linear(self, size, settings.region_size, bias=True, activation="relu")
        region_size = settings.region_size or size
        self.from_whole_photo = linear(self, size, region_size) if settings.reads_whole_photo else None

        cells, input_size = [], settings.embedding_size
        if settings.visual_cell:
            cells.append(VisualCell(settings.hidden_size, region_size, dtype=self.dtype_policy))
            cells[0].build((None, input_size))
            input_size = settings.hidden_size
        self.cells = [*cells, self.attending_cell(input_size, region_size)]
        self.to_first_states = [
            linear(self, region_size, cell.hidden_size, bias=True, activation="tanh")
            for cell in self.cells
            if cell.recurrent_count
        ]
        self.finish_building(self.cells[-1].output_size)

    def attending_cell(self, input_size: int, region_size: int) -> AttendingCell:
        """The top cell, built."""
        raise NotImplementedError

    def encode_regions(self, features: Features, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """The regions V that the cells read, and their summary v̄."""
        normalized = self.normalize(features["regions"], mask=features["mask"], training=training)
        normalized = self.drop_features(normalized, training=training)
        regions = normalized if self.embed_regions is None else self.embed_regions(normalized)
        mean = masked_mean(regions, features["mask"])
        if self.from_whole_photo is not None:
            mean += WHOLE_SHARE * self.from_whole_photo(normalized[:, 0])
        return regions, mean

    def context(self, features: Features, training: bool = False) -> Context:
        mask = features["mask"]
        regions, mean = self.encode_regions(features, training)
        attributes = self.drop_attributes(self.attributes(features), training=training)

        *visual, attending = self.cells
        memories = [*(cell.remember(mean) for cell in visual), attending.remember(regions, mask, attributes)]
        states: list[State] = [() for _ in self.cells]
        for level, to_first_state in enumerate(self.to_first_states):
            states[level] = self.cells[level].start(to_first_state(mean))
        return Context(memories, states, keras.ops.shape(mask)[0])


@keras.saving.register_keras_serializable("keras_vscap")
class VSLSTM(AttentionCaptioner):
    Settings = VSLSTMSettings

    def finish_building(self, output_size: int) -> None:
        if self.settings.styles:
            shape = (1 + len(self.schema.styles), self.settings.embedding_size)
            self.style_vectors = self.add_weight(shape, keras.initializers.RandomNormal(0, STYLE_SCALE), name="styles")
        super().finish_building(output_size)

    @classmethod
    def schema_of(cls, data: CaptionDataset, **settings: Any) -> Schema:
        if VSLSTMSettings.of(settings).styles:
            data.schema = replace(data.add_labels(), tags=(), word_tags=())
        return data.schema

    def feed(self, level: int, reading: Reading, training: bool = False) -> tf.Tensor:
        inputs = super().feed(level, reading, training)
        if level == 0 and self.settings.styles:
            return inputs + self.look_up(self.style_vectors, reading.styles)
        return inputs

    def attending_cell(self, input_size: int, region_size: int) -> AttendingCell:
        settings = self.settings
        cell = (SemanticCell if settings.semantic_cell else AttentionOnlyCell)(
            settings.hidden_size,
            region_size,
            len(self.attribute_words),
            settings.attention_size,
            dtype=self.dtype_policy,
        )
        cell.build((None, input_size))
        return cell
