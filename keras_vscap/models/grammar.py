"""What the two coupled families share: the structure unit's input, and its parts of speech."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.cells.base import Notes, linear
from keras_vscap.cells.coupled import CoupledCell
from keras_vscap.cells.merges import MergeName
from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.data.schema import Schema
from keras_vscap.models.word_by_word import WordByWordCaptioner, WordByWordSettings
from keras_vscap.training.objectives import CrossEntropy, Mean, StepInfo
from keras_vscap.utils.settings import bounded
from tfrecords_tools.manifest import Manifest
from tfrecords_tools.pipeline import Batch

STYLE_SIZE = 16
STYLE_SCALE = 2.0  # one small input among many must still be heard


@dataclass(frozen=True)
class CoupledSettings(WordByWordSettings):
    unit: Literal["rnn", "lstm", "gru"] = "lstm"
    merge: MergeName = "tensor"
    context_size: int = bounded(400, 1)  # a square, for the tensor products
    structure_size: int | None = bounded(None, 1)  # by default the square's side, or the context size

    @property
    def sizes(self) -> tuple[int, int]:
        usual = round(self.context_size**0.5) if self.merge.startswith("tensor") else self.context_size
        return self.context_size, self.structure_size or usual


class GrammarCaptioner(WordByWordCaptioner):
    """Its structure unit reads the previous word and the style, and predicts the next word's part of speech."""

    @classmethod
    def schema_of(cls, data: CaptionDataset, **settings: Any) -> Schema:
        return data.add_labels()

    def coupled_cell(self, word_size: int, **kwargs: Any) -> CoupledCell:
        """Makes the cell, and the layers before and after its structure unit."""
        settings, schema = self.settings, self.schema
        initializer = keras.initializers.RandomNormal(0, STYLE_SCALE)
        self.style_vectors = self.add_weight((1 + len(schema.styles), STYLE_SIZE), initializer, name="styles")
        context_size, structure_size = settings.sizes
        cell = CoupledCell(
            context_size,
            structure_size,
            settings.unit,
            merge=settings.merge,
            structure_inputs=word_size + STYLE_SIZE,
            dtype=self.dtype_policy,
            **kwargs,
        )
        self.to_tags = linear(self, cell.merger.role_size, len(schema.tags), bias=True) if schema.tags else None
        return cell

    def with_grammar(self, content: tf.Tensor, words: tf.Tensor, styles: tf.Tensor) -> tf.Tensor:
        """A coupled cell's input: `content` for the context unit, then `words` and the style."""
        return tf.concat([content, words, self.look_up(self.style_vectors, styles)], axis=1)

    def tag_logits(self, notes: Notes) -> tf.Tensor | None:
        return None if self.to_tags is None else tf.cast(self.to_tags(notes["role"]), tf.float32)

    def grammar_scores(
        self, manifest: Manifest, split: str, captions: Sequence[str], style: str | None
    ) -> dict[str, float]:
        data, scores = CaptionDataset(manifest.folder, schema=self.schema), {}
        if self.schema.tags and data.labels(split).grammar:
            scores["Tag accuracy"] = 100 * self._tag_accuracy(data.batches(split, 100))
        return scores | super().grammar_scores(manifest, split, captions, style)

    def _tag_accuracy(self, batches: tf.data.Dataset) -> float:
        """Of the next word's tag, given the reference's words so far and no style."""

        @tf.function(input_signature=[batches.element_spec], autograph=False)
        def right(batch: Batch) -> Mean:
            unstyled = {name: values for name, values in batch.items() if name != "styles"}
            return CrossEntropy()(self, unstyled, StepInfo(False, 0, tf.zeros([2], tf.int32)))["tag_accuracy"]

        total, count = np.sum([right(batch) for batch in batches], axis=0)
        return float(total / count)
