"""A prepared data set, as batches for `model.fit`."""

import copy
import math
from functools import cache, cached_property
from typing import Self

import numpy as np
import tensorflow as tf

from keras_vscap.data.labels import Labels
from keras_vscap.data.schema import Schema, digest
from keras_vscap.text import PAD
from keras_vscap.text.vocabulary import TextSettings, Vocabulary, known
from keras_vscap.vision.description import EncoderDescription
from keras_vscap.vision.tuning import TunedWeights
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike
from tfrecords_tools.manifest import SPLITS, Manifest
from tfrecords_tools.matching import PhotoFolder
from tfrecords_tools.photos import load_photo
from tfrecords_tools.pipeline import WHOLE, Batch, Part, read_batches

BATCH_SIZE = 32
MIN_EPOCH_STEPS = 30
IMAGES_AT_ONCE = 1024


class CaptionDataset:
    """A folder that `prepare` wrote, as batches for `model.fit`.

    Args:
        path: The folder.
        schema: `model.schema`, to feed a model that exists already. Without it, the vocabulary is learnt from the
            training captions.
        photos: Whether batches hold the `pixels` of the photos that it was prepared from, in place of their stored
            features. A backbone that is being trained, or has been since, needs them.
        **settings: Fields of `TextSettings`, which shape that vocabulary.

    Example:
        ```python
        data = CaptionDataset("data/mine", max_length=20)
        batch = next(iter(data.batches("train")))
        ```
    """

    def __init__(
        self, path: PathLike, *, schema: Schema | None = None, photos: bool = False, **settings: object
    ) -> None:
        self.manifest = Manifest.read(path)
        self.settings = TextSettings.of(settings)
        self.labels = cache(lambda split: Labels(self.manifest, split, self.schema.vocabulary))
        self._labelled: Schema | None = None
        self._encoder = EncoderDescription.from_config(self.manifest.encoder)
        self._photo_paths = self._find_photos() if photos else None
        if schema is not None:
            self.schema = schema
            if not _is_retrained(self.manifest, schema):
                self.manifest.check_features(schema.encoder.get_config())
            elif not photos:
                raise InputError(
                    f"{path} holds features from before or after the model's backbone was trained. "
                    "Open it with photos=True, or prepare it again with this model as its backbone."
                )

    @classmethod
    def for_schema(cls, path: PathLike, schema: Schema) -> Self:
        """With its stored features where they suit, and else with its photos."""
        return cls(path, schema=schema, photos=_is_retrained(Manifest.read(path), schema))

    @property
    def reads_photos(self) -> bool:
        return self._photo_paths is not None

    def with_photos(self) -> Self:
        """The same captions and labels, with pixels in place of stored features."""
        copied = copy.copy(self)
        copied._photo_paths = self._photo_paths or self._find_photos()
        return copied

    @cached_property
    def schema(self) -> Schema:
        checksum = self._encoder.tuning
        tuned = TunedWeights.read(self.manifest.folder, checksum) if checksum else TunedWeights()
        return Schema(self._encoder, Vocabulary.learn(self.captions("train"), self.settings), tuned=tuned)

    def labelled_schema(self) -> Schema:
        """`schema`, with the styles and tags that can be had. Tagging is slow, so it waits until this is called.

        Batches then bring those labels, and a derived caption for some images. Models without labels pass both over.
        """
        self._labelled = self._labelled or self.labels("train").add_to(self.schema)
        return self._labelled

    def count(self, split: str) -> int:
        return self.manifest.count(split)

    def references(self, split: str) -> dict[str, list[str]]:
        return {entry.image: entry.captions for entry in self.manifest.entries(split)}

    def captions(self, split: str) -> list[str]:
        return [caption for entry in self.manifest.entries(split) for caption in entry.captions]

    def steps(self, batch_size: int = BATCH_SIZE) -> int:
        """How many batches a training epoch has."""
        batch_size, passes = _epoch_shape(self.count("train"), batch_size)
        return math.ceil(passes * self.count("train") / batch_size)

    def batches(
        self, split: str, batch_size: int = BATCH_SIZE, *, seed: int | None = None, part: Part = WHOLE
    ) -> tf.data.Dataset:
        """One epoch. The training split is shuffled, and repeated if it is too small to fill 30 steps.

        A batch has `regions`, `boxes` and `mask` [images, regions, ...], `captions` [images, captions, length]
        with zeros for padding, and `image` and the `fingerprints` of the schemas that it suits.
        With `part`, it is one worker's share of the images.
        """
        schema, vocabulary = self._labelled or self.schema, self.schema.vocabulary
        suited = [
            each.photo_fingerprint if self.reads_photos else each.fingerprint
            for each in (schema, Schema(schema.encoder, vocabulary))
        ]
        with tf.init_scope():  # labels are worked out eagerly, even where this is called inside another pipeline
            read_labels = self.labels(split).reader(schema) if schema.styles or schema.tags else None

        def finish(batch: Batch) -> Batch:
            kept = {name: batch[name] for name in ("image", "regions", "boxes", "mask")}
            text = read_labels(batch) if read_labels else {"captions": vocabulary.encode_groups(batch["captions"])}
            return self._with_pixels(kept) | text | _fingerprints(batch, suited)

        if split != "train":
            return read_batches(self.manifest, split, batch_size, finish, part=part)
        batch_size, passes = _epoch_shape(len(part.of(self.count(split))), batch_size)
        return read_batches(self.manifest, split, batch_size, finish, shuffle=True, seed=seed, passes=passes, part=part)

    def features(self, split: str, batch_size: int = 100) -> tf.data.Dataset:
        """Each image once, in the order of `references`, with its captions left as text."""
        suited = [digest(self._encoder.identity)]
        finish = self._with_pixels if self.reads_photos else lambda batch: batch | _fingerprints(batch, suited)
        return read_batches(self.manifest, split, batch_size, finish)

    def reference_ids(self, split: str = "train") -> tf.data.Dataset:
        """Each image's captions once, as ids of words. A reward counts its n-grams in these."""
        return self._encoded(split).map(tf.autograph.experimental.do_not_convert(self.schema.vocabulary.words))

    def token_counts(self) -> np.ndarray:
        """How often the training captions have each id."""
        size = len(self.schema.vocabulary)
        used = (np.asarray(known(ids, size)[ids != PAD]) for ids in self._encoded("train"))
        return np.sum([np.bincount(ids, minlength=size) for ids in used], axis=0)

    def _encoded(self, split: str) -> tf.data.Dataset:
        groups = self.references(split).values()
        captions, counts = [caption for group in groups for caption in group], list(map(len, groups))
        by_image = tf.RaggedTensor.from_row_lengths(captions, counts)

        @tf.autograph.experimental.do_not_convert
        def encode(first: tf.Tensor) -> tf.Tensor:
            return self.schema.vocabulary.encode_groups(by_image[first : first + IMAGES_AT_ONCE])

        return tf.data.Dataset.range(0, len(counts), IMAGES_AT_ONCE).map(encode, num_parallel_calls=2)

    def _find_photos(self) -> dict[str, PathLike]:
        if self.manifest.photos is None:
            raise InputError(f"{self.manifest.folder} was not made from photos, which a trained backbone needs.")
        folder, splits = PhotoFolder(self.manifest.photos), filter(self.count, SPLITS)
        return {entry.image: folder.locate(entry.image) for split in splits for entry in self.manifest.entries(split)}

    def _with_pixels(self, batch: Batch) -> Batch:
        """The stored boxes stay, so that users' own are kept and no detector runs."""
        paths, size = self._photo_paths, self._encoder.image_size
        if paths is None or size is None:
            return batch

        def load(images: np.ndarray) -> np.ndarray:
            return np.stack([load_photo(paths[image.decode()], size) for image in images])

        pixels = tf.ensure_shape(tf.numpy_function(load, [batch["image"]], tf.uint8), [None, size, size, 3])
        return {name: part for name, part in batch.items() if name != "regions"} | {"pixels": pixels}


def _is_retrained(manifest: Manifest, schema: Schema) -> bool:
    """Whether the features come from the model's backbone and regions, but at another stage of its training."""
    stored = EncoderDescription.from_config(manifest.encoder)
    return stored.identity != schema.encoder.identity == stored.with_tuning(schema.encoder.tuning).identity


def _fingerprints(batch: Batch, suited: list[int]) -> Batch:
    return {"fingerprints": tf.tile(tf.constant([suited], tf.int64), [tf.size(batch["image"]), 1])}


def _epoch_shape(images: int, batch_size: int) -> tuple[int, int]:
    """The batch size that the images can fill, and how many passes over them make an epoch."""
    batch_size = min(batch_size, max(1, images))
    return batch_size, math.ceil(MIN_EPOCH_STEPS * batch_size / max(1, images))
