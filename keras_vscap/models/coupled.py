"""What the two coupled families share: a structure unit that reads the style, and predicts parts of speech."""

from dataclasses import dataclass
from typing import Literal

import tensorflow as tf

from keras_vscap.cells.base import linear
from keras_vscap.cells.coupled import CoupledCell
from keras_vscap.cells.merges import MergeName
from keras_vscap.models.word_by_word import WordByWordCaptioner, WordByWordSettings
from keras_vscap.utils.settings import added, size

STYLE_SIZE = 16
STYLE_SCALE = 2.0  # one small input among many must still be heard


@dataclass(frozen=True)
class CoupledSettings(WordByWordSettings):
    unit: Literal["rnn", "lstm", "gru"] = "lstm"
    merge: MergeName = "tensor"
    context_size: int = size(400)  # a square, for the tensor products
    structure_size: int | None = size(None)  # by default the square's side, or the context size
    styles: bool | None = None  # by default, only those of the caption file
    tags: bool = False  # predict parts of speech
    hadamard_roles: bool = added(True, before=False)


def add_coupled_cell(
    model: WordByWordCaptioner, settings: CoupledSettings, word_size: int, *, closed: bool = True, fixed_size: int = 0
) -> CoupledCell:
    """Makes the cell, and gives the model the layers before and after its structure unit."""
    usual = round(settings.context_size**0.5) if settings.merge.startswith("tensor") else settings.context_size
    model.add_styles(STYLE_SIZE, STYLE_SCALE)
    cell = CoupledCell(
        context_size=settings.context_size,
        structure_size=settings.structure_size or usual,
        unit=settings.unit,
        closed=closed,
        merge=settings.merge,
        structure_inputs=word_size + STYLE_SIZE,
        fixed_size=fixed_size,
        hadamard_roles=settings.hadamard_roles,
        dtype=model.dtype_policy,
        name="coupled_cell",
    )
    if model.schema.tags:
        model.to_tags = linear(model, cell.merger.role_size, len(model.schema.tags), bias=True, name="tag_logits")
    return cell


def coupled_input(model: WordByWordCaptioner, content: tf.Tensor, words: tf.Tensor, styles: tf.Tensor) -> tf.Tensor:
    """`content` for the context unit, then `words` and the style for the structure unit."""
    return tf.concat([content, words, model.look_up(model.style_vectors, styles)], axis=1)
