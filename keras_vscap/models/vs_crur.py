"""VS-LSTM's attention and attributes feeding a closed coupled unit: grounding and style in one model."""

from dataclasses import dataclass

import keras
import tensorflow as tf

from keras_vscap.cells.attending_coupled import AttendingCoupledCell
from keras_vscap.cells.semantic import AttendingCell
from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.data.schema import Schema
from keras_vscap.decoding.contract import Reading
from keras_vscap.models.captioner import CaptionerSettings
from keras_vscap.models.coupled import CoupledSettings, add_coupled_cell, coupled_input
from keras_vscap.models.vs_lstm import AttentionCaptioner, AttentionSettings
from keras_vscap.utils.settings import size


@dataclass(frozen=True)
class VSCRURSettings(AttentionSettings, CoupledSettings):
    context_size: int = size(256)
    structure_size: int | None = size(64)


@keras.saving.register_keras_serializable("keras_vscap")
class VSCRUR(AttentionCaptioner):
    """VS-LSTM with a coupled cell in its semantic cell's place: it attends, tags its words and follows a style.

    Args:
        schema: What the model reads and writes. `for_dataset` takes it from a data set.
        **kwargs: Fields of `VSCRURSettings`, and Keras's `name` and `dtype`.

    Example:
        ```python
        model = VSCRUR.for_dataset(CaptionDataset("data/mine"), unit="gru")
        ```
    """

    Settings = VSCRURSettings
    settings: VSCRURSettings

    @classmethod
    def schema_of(cls, data: CaptionDataset, settings: CaptionerSettings) -> Schema:
        assert isinstance(settings, VSCRURSettings)
        return data.labelled_schema(styles=settings.styles, tags=settings.tags)

    def attending_cell(self, input_size: int, region_size: int) -> AttendingCell:
        settings = self.settings
        coupled = add_coupled_cell(self, settings, word_size=settings.embedding_size)
        sizes = (settings.hidden_size, region_size, len(self.attribute_words), settings.attention_size)
        cell = AttendingCoupledCell(
            coupled, *sizes, settings.residual, dtype=self.dtype_policy, name="attending_coupled_cell"
        )
        cell.build((None, input_size + coupled.structure_inputs))
        return cell

    def feed(self, level: int, reading: Reading, training: bool = False) -> tf.Tensor:
        inputs = super().feed(level, reading, training)
        if level != self.attending_level:
            return inputs
        return coupled_input(self, inputs, self.embed(reading.words, training), reading.styles)
