"""The paper's baseline: an MLP predicts the Hadamard TPR of a whole sentence at once."""

from dataclasses import dataclass
from typing import Any, NoReturn

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.cells.base import linear
from keras_vscap.cells.hadamard import Bind, Unbind, hadamard_roles, nearness
from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.data.schema import Schema
from keras_vscap.decoding.contract import Features
from keras_vscap.decoding.options import Candidate, DecodingOptions
from keras_vscap.layers.pooling import ImageSummary
from keras_vscap.models.captioner import Captioner, CaptionerSettings
from keras_vscap.text import END, FIRST_WORD, PAD, START, UNKNOWN
from keras_vscap.text.vocabulary import known
from keras_vscap.training.objectives import CrossEntropy, Mean, Objective, StepInfo
from keras_vscap.training.self_critical import SelfCritical
from keras_vscap.utils.settings import bounded, share, size
from keras_vscap.utils.storing import Storable
from tfrecords_tools.errors import InputError
from tfrecords_tools.pipeline import Batch


@dataclass(frozen=True)
class HadamardSettings(CaptionerSettings):
    snap: bool = True  # to the nearest training sentence's TPR, before unbinding
    embedding_size: int = size(128)
    hidden_size: int = size(1024)
    dropout: float = share(0.3)
    sentences: int = bounded(50_000, 1)  # the most that are kept to snap to


@keras.saving.register_keras_serializable("keras_vscap")
class TPRError(Storable):
    """The squared distance from the predicted TPR to that of each reference."""

    def log_names(self, decoder: keras.Model) -> list[str]:
        return ["loss"]

    def __call__(self, decoder: keras.Model, batch: Batch, info: StepInfo) -> dict[str, Mean]:
        places = tf.where(batch["captions"][..., 0] != PAD)
        predicted = tf.gather(decoder(batch, training=info.training), places[:, 0])
        errors = predicted - decoder.bind(decoder.fillers(tf.gather_nd(batch["captions"], places)))
        weights = tf.gather(batch["weights"], places[:, 0]) if "weights" in batch else 1
        return {"loss": Mean.of(weights * tf.reduce_sum(tf.square(errors), axis=[1, 2]))}


@keras.saving.register_keras_serializable("keras_vscap")
class HadamardCaptioner(Captioner):
    """The CRUR paper's baseline, which predicts a whole sentence's tensor product representation at once.

    The words' fillers are fixed random unit vectors: trained ones would all shrink to make the loss small.

    Args:
        schema: What the model reads and writes. `for_dataset` takes it from a data set.
        **kwargs: Fields of `HadamardSettings`, and Keras's `name` and `dtype`.

    Example:
        ```python
        model = HadamardCaptioner.for_dataset(CaptionDataset("data/mine"), snap=False)
        ```
    """

    Settings = HadamardSettings
    settings: HadamardSettings

    def __init__(self, schema: Schema, **kwargs: Any) -> None:
        super().__init__(schema, **kwargs | {"dtype": "float32"})
        settings, self.length = self.settings, schema.vocabulary.max_tokens + 1
        self.tpr_shape = (settings.embedding_size, hadamard_roles(self.length).shape[1])
        self.table = self.add_weight((len(schema.vocabulary), settings.embedding_size), "normal", trainable=False)
        self.table.assign(tf.math.l2_normalize(self.table.value, axis=1))
        self.sentences = self.add_weight((settings.sentences, self.length), "zeros", "int32", trainable=False)
        self.summarize = ImageSummary(schema.feature_size, settings.whole_photo, name="image_summary")
        self.bind, self.unbind = Bind(name="bind"), Unbind(self.length, name="unbind")
        self.dropout = keras.layers.Dropout(settings.dropout, name="dropout")
        inputs = self.summarize.size + len(self.attribute_words)
        self.hidden = linear(self, inputs, settings.hidden_size, bias=True, activation="relu", name="hidden")
        self.to_tpr = linear(
            self,
            settings.hidden_size,
            int(np.prod(self.tpr_shape)),
            bias=True,
            kernel_initializer="zeros",
            name="sentence_tpr",
        )
        self.built = True

    def default_objective(self) -> Objective:
        return TPRError()

    def compile(
        self, optimizer: keras.Optimizer | str = "adam", objective: Objective | None = None, **kwargs: Any
    ) -> None:
        if isinstance(objective, CrossEntropy | SelfCritical):
            raise InputError("The hadamard model writes a whole sentence at once. Leave out objective.")
        super().compile(optimizer, objective, **kwargs)

    def adapt(self, data: CaptionDataset, bfloat16: bool = False) -> None:
        super().adapt(data, bfloat16)
        self.summarize.adapt(self.encoded(data.features("train")))
        ids = self.schema.vocabulary.encode(list(dict.fromkeys(data.captions("train"))))
        self.sentences.assign(np.resize(ids.to_tensor(shape=[None, self.length]), self.sentences.shape))  # repeats

    def fillers(self, captions: tf.Tensor) -> tf.Tensor:
        """From ids [captions, any length] to [captions, length, size]. Padding is a word like any other."""
        padded = tf.pad(captions, [[0, 0], [0, self.length]])[:, : self.length]
        return tf.gather(self.table.value, tf.ensure_shape(known(padded, self.table.shape[0]), [None, self.length]))

    def call(self, features: Features, training: bool = False) -> tf.Tensor:
        """The predicted TPR: [images, embedding size, order]."""
        mean = self.summarize(features["regions"], features["mask"])
        inputs = self.dropout(tf.concat([mean, self.attributes(features)], axis=1), training=training)
        hidden = self.dropout(self.hidden(inputs), training=training)
        # Unscaled, one optimizer step would move each value by far more than a TPR's values are.
        return tf.reshape(self.to_tpr(hidden) / self.settings.hidden_size**0.5, [-1, *self.tpr_shape])

    def decode(self, features: Features, options: DecodingOptions) -> list[list[Candidate]]:
        if options != DecodingOptions(beam=options.beam):
            raise InputError("The hadamard model writes a whole sentence at once, and takes no decoding options.")
        closeness = nearness(self.unbind(self(features)), self.table.value)  # [images, length, words]
        tokens = self._nearest_sentences(closeness) if self.settings.snap else self._nearest_words(closeness)
        texts, confidences = self.schema.vocabulary.decode(tokens), self.confidence(features, tokens[:, None])[:, 0]
        return [[Candidate(text, confidence=float(sure))] for text, sure in zip(texts, confidences, strict=True)]

    def _nearest_sentences(self, closeness: tf.Tensor) -> np.ndarray:
        """The roles are orthonormal, so the distance between TPRs is the sum of those between their fillers."""
        by_place, sentences = np.moveaxis(closeness.numpy(), 0, -1).copy(), self.sentences.numpy()
        totals = sum(by_place[place, sentences[:, place]] for place in range(self.length))  # [sentences, images]
        return sentences[np.argmax(totals, axis=0)]

    def _nearest_words(self, closeness: tf.Tensor) -> np.ndarray:
        scores = closeness.numpy()
        scores[..., [START, UNKNOWN]] = -np.inf
        scores[:, 0, [PAD, END]] = -np.inf
        tokens = scores.argmax(axis=2)
        ends = np.cumsum(np.cumsum(tokens < FIRST_WORD, axis=1), axis=1)  # 1 at the first end, and more after it
        return np.select([ends == 0, ends == 1], [tokens, END], PAD)

    def export(self, *arguments: object, **options: object) -> NoReturn:
        raise InputError("The hadamard model is a baseline and has no export. Train vs-lstm, crur or vs-crur.")
