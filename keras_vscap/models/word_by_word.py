"""The captioners that write a token at a time. A family fills in the decoder contract and gets the rest."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.cells.base import Notes, SplitCell, linear
from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.data.schema import Schema
from keras_vscap.decoding.contract import Context, Features, Reading
from keras_vscap.decoding.forcing import teacher_force
from keras_vscap.decoding.options import Candidate, DecodingOptions
from keras_vscap.decoding.outputs import Trace, read_trace
from keras_vscap.decoding.request import Request
from keras_vscap.decoding.search import Search
from keras_vscap.layers.name_detector import NameDetector
from keras_vscap.layers.tied_output import TiedWords
from keras_vscap.models.captioner import Captioner, CaptionerSettings
from keras_vscap.training.objectives import CrossEntropy, Objective
from keras_vscap.utils.settings import share, size
from tfrecords_tools.files import PathLike
from tfrecords_tools.pipeline import Batch

if TYPE_CHECKING:
    from keras_vscap.export.exporting import Exported


@dataclass(frozen=True)
class WordByWordSettings(CaptionerSettings):
    embedding_size: int = size(256)
    tied_embedding: bool = False  # the output layer scores words with their embeddings
    embedding_dropout: float = share(0.2)
    attribute_dropout: float = share(0.5)
    feature_dropout: float = share(0.3)
    output_dropout: float = share(0.3)


class WordByWordCaptioner(Captioner):
    """Has the layers at a decoder's two ends. A family sets `cells`, calls `finish_building` and writes `context`."""

    Settings = WordByWordSettings
    settings: WordByWordSettings
    cells: list[SplitCell]
    hinted_columns: np.ndarray | None = None
    name_detector: NameDetector | None = None
    slot_vectors: keras.Variable | None = None
    style_vectors: keras.Variable | None = None
    to_tags: keras.Layer | None = None  # reads the `role` that a cell notes

    def __init__(self, schema: Schema, **kwargs: Any) -> None:
        super().__init__(schema, **kwargs)
        settings = self.settings
        # As output weights, tied vectors must start small. They are enlarged on their way into the cells.
        spread = settings.embedding_size**-0.5 if settings.tied_embedding else 1
        self.embedding_gain = schema.constants.tied_input_spread / spread if settings.tied_embedding else 1
        self.embedding = keras.layers.Embedding(
            input_dim=len(schema.vocabulary),
            output_dim=settings.embedding_size,
            embeddings_initializer=keras.initializers.RandomNormal(0, spread),
            dtype=self.dtype_policy,
            name="word_embedding",
        )
        self.embedding.build()
        self.drop_embedding = self.dropout("embedding_dropout")
        self.drop_attributes = self.dropout("attribute_dropout")
        self.drop_features = self.dropout("feature_dropout")
        self.drop_output = self.dropout("output_dropout")
        self.search = Search(self)

    def dropout(self, setting: str) -> keras.Layer:
        return keras.layers.Dropout(getattr(self.settings, setting), dtype=self.dtype_policy, name=setting)

    def add_styles(self, width: int, spread: float) -> None:
        shape = (1 + len(self.schema.styles), width)
        self.style_vectors = self.add_weight(shape, keras.initializers.RandomNormal(0, spread), name="styles")

    def name_variables(self) -> list[keras.Variable]:
        """Those that only a model with names has."""
        return [] if self.slot_vectors is None else [self.slot_vectors, *getattr(self.name_detector, "variables", [])]

    def finish_building(self, output_size: int) -> None:
        """A family calls this last, once it has its cells."""
        if self.settings.tied_embedding:
            self.to_words = TiedWords(self.embedding, output_size, dtype=self.dtype_policy, name="word_logits")
        else:
            self.to_words = linear(self, output_size, len(self.schema.vocabulary), bias=True, name="word_logits")
        self.built = True

    def adapt(self, data: CaptionDataset, bfloat16: bool = False) -> None:
        super().adapt(data, bfloat16)
        # Left to learn word frequencies themselves, the cells saturate and stall for an epoch or two.
        counts = 1 + data.token_counts()
        self.to_words.bias.assign(np.log(counts / counts.mean()))

    def context(self, features: Features, training: bool = False) -> Context:
        """The work that is done once for each image: each cell's memory and first state."""
        raise NotImplementedError

    def feed(self, level: int, reading: Reading, training: bool = False) -> tf.Tensor:
        """The input of `cells[level]`: the previous word for the first, and else the output of the cell below."""
        return self.embed(reading.words, training) if level == 0 else reading.below

    def embed(self, words: tf.Tensor, training: bool) -> tf.Tensor:
        vectors = self.embedding_gain * self.look_up(self.embedding.embeddings, words)
        return self.drop_embedding(vectors, training=training)

    def look_up(self, table: keras.Variable, ids: tf.Tensor) -> tf.Tensor:
        """A plain gather: Keras's own adds checks that an export would have to run at every step.

        It reads a tensor, since a variable that was once gathered from is copied at each later reading.
        """
        return tf.cast(tf.gather(tf.convert_to_tensor(table.value), ids), self.compute_dtype)

    def logits(self, outputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.cast(self.to_words(self.drop_output(outputs, training=training)), tf.float32)

    def tag_logits(self, notes: Notes) -> tf.Tensor | None:
        return None if self.to_tags is None else tf.cast(self.to_tags(notes["role"]), tf.float32)

    def default_objective(self) -> Objective:
        return CrossEntropy()

    def call(self, batch: Batch, training: bool = False) -> tf.Tensor:
        """The log-probability of each of the batch's captions: [images, captions]."""
        styles = batch.get("styles", tf.zeros_like(batch["captions"][..., 0]))
        forced = teacher_force(self, self.context(batch, training), batch["captions"], styles, training=training)
        return forced.log_probabilities(batch["captions"])

    def decode(self, features: Features, options: DecodingOptions) -> list[list[Candidate]]:
        return self.search.candidates(features, options)

    def trace(self, features: Features, options: DecodingOptions, edits: Request) -> Trace:
        outputs = self.search(features, options, notes=True, edits=edits)  # for one photo, eager is quicker than traced
        return read_trace({name: values[0].numpy() for name, values in outputs.items()}, self.tags)

    def export(
        self, filepath: PathLike, format: str = "savedmodel", verbose: bool | None = None, **options: Any
    ) -> "Exported":
        """Writes one file that turns a photo into a sentence, with the backbone as it has been trained.

        Args:
            filepath: The file. For a SavedModel, the folder that gains the next version. For the web, a folder.
            format: `"savedmodel"` (or Keras's `"tf_saved_model"`), `"tflite"` (or `"litert"`), `"onnx"` or `"web"`.
            verbose: Whether to print the export's size, speed and agreement with the model.
            **options: The keywords of `keras_vscap.export.exporting.export`, such as `quantize` and `beam`.

        Example:
            ```python
            model.export("dog.tflite", format="tflite", quantize="int8")
            ```
        """
        from keras_vscap.export.exporting import export

        return export(self, filepath, format, verbose, **options)
