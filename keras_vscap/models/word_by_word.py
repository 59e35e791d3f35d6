"""The captioners that write a word at a time. A family fills in the decoder contract and gets the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.cells.base import Notes, SplitCell, linear
from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.data.schema import Schema
from keras_vscap.decoding.beam import Hypotheses, beam_search
from keras_vscap.decoding.contract import Context, Features, Reading
from keras_vscap.decoding.forcing import teacher_force
from keras_vscap.decoding.options import Candidate, DecodingOptions
from keras_vscap.decoding.rules import NEVER, known
from keras_vscap.decoding.sampling import roll_out, sampler
from keras_vscap.layers.tied_output import TiedWords
from keras_vscap.models.captioner import Captioner, CaptionerSettings
from keras_vscap.text import FIRST_WORD, PAD
from keras_vscap.text.clauses import STYLES, style_of
from keras_vscap.text.grammar import load_parser
from keras_vscap.training.objectives import CrossEntropy, Objective
from keras_vscap.utils.settings import bounded, share
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike
from tfrecords_tools.manifest import Manifest
from tfrecords_tools.pipeline import Batch

if TYPE_CHECKING:
    from keras_vscap.export.exporting import Exported

TIED_INPUT_SPREAD = 0.75


@dataclass(frozen=True)
class WordByWordSettings(CaptionerSettings):
    embedding_size: int = bounded(256, 1)
    tied_embedding: bool = False  # the output layer scores words with their embeddings
    embedding_dropout: float = share(0.2)
    attribute_dropout: float = share(0.5)
    feature_dropout: float = share(0.3)
    output_dropout: float = share(0.3)


class _Searches:
    """Traced searches by their options, out of Keras's sight."""

    def __init__(self) -> None:
        self.traced: dict[DecodingOptions, Callable[..., dict[str, tf.Tensor]]] = {}


class WordByWordCaptioner(Captioner):
    cells: list[SplitCell]

    def __init__(self, schema: Schema, **kwargs: Any) -> None:
        super().__init__(schema, **kwargs)
        settings, policy = self.settings, self.dtype_policy
        # As output weights, tied vectors must start small. They are enlarged on their way into the cells.
        spread = settings.embedding_size**-0.5 if settings.tied_embedding else 1
        self.embedding = keras.layers.Embedding(
            len(schema.vocabulary), settings.embedding_size, keras.initializers.RandomNormal(0, spread), dtype=policy
        )
        self.embedding_gain = TIED_INPUT_SPREAD / spread if settings.tied_embedding else 1
        self.embedding.build()
        self.drop_embedding = keras.layers.Dropout(settings.embedding_dropout, dtype=policy)
        self.drop_attributes = keras.layers.Dropout(settings.attribute_dropout, dtype=policy)
        self.drop_features = keras.layers.Dropout(settings.feature_dropout, dtype=policy)
        self.drop_output = keras.layers.Dropout(settings.output_dropout, dtype=policy)
        self._searches = _Searches()

    def finish_building(self, output_size: int) -> None:
        """A family calls this last, once it has its cells."""
        if self.settings.tied_embedding:
            self.to_words = TiedWords(self.embedding, output_size, dtype=self.dtype_policy)
        else:
            self.to_words = linear(self, output_size, len(self.schema.vocabulary), bias=True)
        self.built = True

    def adapt(self, data: CaptionDataset) -> None:
        super().adapt(data)
        # Left to learn word frequencies themselves, the cells saturate and stall for an epoch or two.
        size = len(self.schema.vocabulary)
        counts = 1 + np.sum(
            [np.bincount(np.ravel(known(ids, size)), minlength=size) for ids in data.reference_ids()], 0
        )
        counts[PAD] = 1
        self.to_words.bias.assign(np.log(counts / counts.mean()))

    def context(self, features: Features, training: bool = False) -> Context:
        raise NotImplementedError

    def feed(self, level: int, reading: Reading, training: bool = False) -> tf.Tensor:
        return self.embed(reading.words, training) if level == 0 else reading.below

    def embed(self, words: tf.Tensor, training: bool) -> tf.Tensor:
        vectors = self.embedding_gain * self.look_up(self.embedding.embeddings, words)
        return self.drop_embedding(vectors, training=training)

    def look_up(self, table: keras.Variable, ids: tf.Tensor) -> tf.Tensor:
        """A plain gather: Keras's own adds checks that an export would have to run at every step."""
        return tf.cast(tf.gather(table.value, ids), self.compute_dtype)

    def logits(self, outputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.cast(self.to_words(self.drop_output(outputs, training=training)), tf.float32)

    def tag_logits(self, notes: Notes) -> tf.Tensor | None:
        return None

    def default_objective(self) -> Objective:
        return CrossEntropy()

    def call(self, batch: Batch, training: bool = False) -> tf.Tensor:
        """The log-probability of each of the batch's captions: [images, captions]."""
        styles = batch.get("styles", tf.zeros_like(batch["captions"][..., 0]))
        forced = teacher_force(self, self.context(batch, training), batch["captions"], styles, training=training)
        return forced.log_probabilities(batch["captions"])

    def style_id(self, style: str | None) -> int:
        names = [name.casefold() for name in self.schema.styles]
        if style is None or style.casefold() in names:
            return 0 if style is None else 1 + names.index(style.casefold())
        cure = f"It has: {', '.join(self.schema.styles)}." if names else "Train with --set styles=true."
        raise InputError(f"This model has no style {style!r}. {cure}")

    def grammar_scores(
        self, manifest: Manifest, split: str, captions: Sequence[str], style: str | None
    ) -> dict[str, float]:
        if not (style and style.lower() in STYLES and (parser := load_parser())):
            return {}
        return {"Style delivered": 100 * float(np.mean([style_of(s) == style.lower() for s in parser.pipe(captions)]))}

    def search(
        self, features: Features, options: DecodingOptions, seed: tf.Tensor | None = None, *, notes: bool = False
    ) -> dict[str, tf.Tensor]:
        """Decodes in the graph: `tokens` [images, n_best, steps] and `scores` [images, n_best].

        With `notes`, also each token's `attention` and `tags`, where the model has them.
        `features` may bring each image's `style` id and `attributes`.
        """
        context = self.context(features)
        style = features.get("style", tf.fill([context.images], self.style_id(options.style)))
        styles = tf.repeat(style[:, None], options.n_best, axis=1)
        if options.sample:
            found = Hypotheses(roll_out(self, context, styles, sampler(seed, options), options).tokens, None)
        else:
            found = beam_search(self, context, style, options)
        results = found._asdict()
        if notes or options.sample:
            forced = teacher_force(self, context, found.tokens, styles)
            if options.sample:
                results["scores"] = forced.log_probabilities(found.tokens)
            if "attention" in forced.notes:
                results["attention"] = forced.unpack(tf.cast(forced.notes["attention"], tf.float32), found.tokens)
            if (tag_logits := self.tag_logits(forced.notes)) is not None:
                results["tags"] = forced.unpack(tf.argmax(tag_logits, 1, tf.int32), found.tokens)
        return results

    def generate(self, features: Features, options: DecodingOptions) -> list[list[Candidate]]:
        found = self._traced_search(options)(features["regions"], features["mask"], self._seed(features, options))
        tokens, scores = found["tokens"].numpy(), found["scores"].numpy()
        texts = np.reshape(self.schema.vocabulary.decode(tokens.reshape(scores.size, -1)), scores.shape)

        def candidate(place: tuple[int, int]) -> Candidate:
            tags = found["tags"].numpy()[place][tokens[place] >= FIRST_WORD] if "tags" in found else []
            return Candidate(str(texts[place]), float(scores[place]), tuple(self.schema.tags[tag] for tag in tags))

        return [
            [candidate((image, rank)) for rank, score in enumerate(row) if rank == 0 or score > NEVER / 2]
            for image, row in enumerate(scores)
        ]

    def export(self, filepath: PathLike, *args: Any, **kwargs: Any) -> "Exported":
        """Writes a SavedModel, TFLite or ONNX file. `keras_vscap.export.exporting.export` has the arguments."""
        from keras_vscap.export.exporting import export

        return export(self, filepath, *args, **kwargs)

    def _traced_search(self, options: DecodingOptions) -> Callable[..., dict[str, tf.Tensor]]:
        options = replace(options, seed=None)
        if options not in self._searches.traced:
            self.style_id(options.style)

            def search(regions: tf.Tensor, mask: tf.Tensor, seed: tf.Tensor) -> dict[str, tf.Tensor]:
                return self.search({"regions": regions, "mask": mask}, options, seed, notes=bool(self.schema.tags))

            signature = [*self.feature_signature().values(), tf.TensorSpec([2], tf.int32)]
            self._searches.traced[options] = tf.function(search, signature, autograph=False)
        return self._searches.traced[options]

    def feature_signature(self) -> dict[str, tf.TensorSpec]:
        return {
            "regions": tf.TensorSpec([None, None, self.schema.feature_size], name="regions"),
            "mask": tf.TensorSpec([None, None], tf.bool, name="mask"),
        }

    @staticmethod
    def _seed(features: Features, options: DecodingOptions) -> np.ndarray:
        """The user's seed is mixed with the features, so that batches do not share their random numbers."""
        salt = np.asarray(features["regions"][0, 0], np.float32).view(np.uint32)
        entropy = None if options.seed is None else [options.seed, *salt]
        return np.random.default_rng(entropy).integers(2**31, size=2, dtype=np.int32)
