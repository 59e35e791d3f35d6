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
from keras_vscap.models.captioner import CaptionerSettings
from keras_vscap.models.word_by_word import WordByWordCaptioner, WordByWordSettings
from keras_vscap.utils.settings import size

WHOLE_SHARE = 0.25  # at full strength the whole photo would saturate the first cell's gates
STYLE_SCALE = 0.5  # against 1 for the words that a style is added to


@dataclass(frozen=True)
class AttentionSettings(WordByWordSettings):
    hidden_size: int = size(256)
    region_size: int = size(256, low=0)  # regions pass through a layer of this size; 0 leaves them as they are
    attention_size: int = size(128)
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

    settings: AttentionSettings

    def __init__(self, schema: Schema, **kwargs: Any) -> None:
        super().__init__(schema, **kwargs)
        settings, feature_size = self.settings, schema.feature_size
        self.normalize = region_normalization(self, feature_size)
        self.embed_regions = None
        if settings.region_size:
            self.embed_regions = linear(
                self, feature_size, settings.region_size, bias=True, activation="relu", name="region_embedding"
            )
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
    """The Visual-Semantic LSTM: a visual cell, gated attention over regions, and detected attributes.

    Args:
        schema: What the model reads and writes. `for_dataset` takes it from a data set.
        **kwargs: Fields of `VSLSTMSettings`, and Keras's `name` and `dtype`.

    Example:
        ```python
        data = CaptionDataset("data/mine")
        model = VSLSTM.for_dataset(data, semantic_cell=True)
        model.compile(optimizer="adam")
        model.fit(data.batches("train"))
        ```
    """

    Settings = VSLSTMSettings
    settings: VSLSTMSettings

    @classmethod
    def schema_of(cls, data: CaptionDataset, settings: CaptionerSettings) -> Schema:
        has_styles = isinstance(settings, VSLSTMSettings) and settings.styles
        return replace(data.labelled_schema(), tags=(), word_tags=()) if has_styles else data.schema

    def attending_cell(self, input_size: int, region_size: int) -> AttendingCell:
        settings = self.settings
        if settings.styles:
            self.add_styles(settings.embedding_size, STYLE_SCALE)
        cell = (SemanticCell if settings.semantic_cell else AttentionOnlyCell)(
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
