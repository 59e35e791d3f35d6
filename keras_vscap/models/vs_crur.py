"""VS-LSTM's attention and attributes feeding a closed coupled unit: grounding and style in one model."""

from dataclasses import dataclass

import keras
import tensorflow as tf

from keras_vscap.cells.attending_coupled import AttendingCoupledCell
from keras_vscap.cells.semantic import AttendingCell
from keras_vscap.decoding.contract import Reading
from keras_vscap.models.grammar import CoupledSettings, GrammarCaptioner
from keras_vscap.models.vs_lstm import AttentionCaptioner, AttentionSettings
from keras_vscap.utils.settings import bounded


@dataclass(frozen=True)
class VSCRURSettings(AttentionSettings, CoupledSettings):
    context_size: int = bounded(256, 1)
    structure_size: int | None = bounded(64, 1)


@keras.saving.register_keras_serializable("keras_vscap")
class VSCRUR(AttentionCaptioner, GrammarCaptioner):
    Settings = VSCRURSettings

    def attending_cell(self, input_size: int, region_size: int) -> AttendingCell:
        settings = self.settings
        coupled = self.coupled_cell(settings.embedding_size)
        sizes = (settings.hidden_size, region_size, len(self.attribute_words), settings.attention_size)
        cell = AttendingCoupledCell(coupled, *sizes, dtype=self.dtype_policy)
        cell.build((None, input_size + coupled.structure_inputs))
        return cell

    def feed(self, level: int, reading: Reading, training: bool = False) -> tf.Tensor:
        inputs = super().feed(level, reading, training)
        if level < len(self.cells) - 1:
            return inputs
        return self.with_grammar(inputs, self.embed(reading.words, training), reading.styles)
