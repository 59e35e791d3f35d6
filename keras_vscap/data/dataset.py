"""Prepared data sets, as batches for `model.fit`."""

import copy
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial, reduce
from typing import Any, Self

import numpy as np
import tensorflow as tf

from keras_vscap.data.labels import Labels
from keras_vscap.data.mixing import Paths, Source, leading, leave_out_leaks, open_sources, plan_epoch, take_turns
from keras_vscap.data.schema import Schema, digest
from keras_vscap.text import FIRST_WORD
from keras_vscap.text.names import everyday_names
from keras_vscap.text.vocabulary import TextSettings, Vocabulary, known
from keras_vscap.text.word_counts import WordCounts
from keras_vscap.vision.tuning import TunedWeights
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike
from tfrecords_tools.manifest import SPLITS, Entry
from tfrecords_tools.matching import PhotoFolder
from tfrecords_tools.photos import load_photo
from tfrecords_tools.pipeline import WHOLE, Batch, Part, read_batches

BATCH_SIZE = 32
IMAGES_AT_ONCE = 1024
SAMPLED_CAPTIONS = 20_000


class CaptionDataset:
    """A folder that `prepare` wrote, or a mix of several, as batches for `model.fit`.

    Args:
        path: The folder, or a list of folders that share an encoder. All give their training splits. The first that
            has enough validation photos gives the other splits, and is the `manifest`.
        weights: For each folder, how many times an epoch goes through it. At 0.3, each epoch takes a fresh 30%.
            By default it is 1, or less for sentences that far outnumber the photos' captions.
        schema: `model.schema`, to feed a model that exists already. Without it, the vocabulary is learnt from the
            training captions.
        photos: Whether batches hold the `pixels` of the photos that it was prepared from, in place of their stored
            features. A backbone that is being trained, or has been since, needs them.
        **settings: Fields of `TextSettings`, which shape that vocabulary.

    Example:
        ```python
        data = CaptionDataset("data/mine", max_length=20)
        batch = next(iter(data.batches("train")))
        mix = CaptionDataset(["data/mine", "data/text"], weights=[1, 0.5])
        ```
    """

    def __init__(
        self,
        path: Paths,
        *,
        weights: Sequence[float] | None = None,
        schema: Schema | None = None,
        photos: bool = False,
        **settings: object,
    ) -> None:
        self.sources = open_sources(path, weights)
        self._leader = leading(self.sources)
        self.manifest, self._encoder = self._leader.manifest, self._leader.encoder
        self.settings = TextSettings.of(settings)
        self._labels: dict[str, Labels] = {}
        self._labelled: Schema | None = None
        self._photo_paths = self._find_photos() if photos else None
        if schema is not None:
            self._adopt(schema)
        else:
            for source in self.sources:
                source.check_features(self._encoder, reader=str(self.manifest.folder))
        leave_out_leaks(self.sources, self._leader)

    @classmethod
    def for_schema(cls, path: Paths, schema: Schema, *, weights: Sequence[float] | None = None) -> Self:
        """With its stored features where they suit, and else with its photos."""
        return cls(path, weights=weights).with_schema(schema)

    def with_schema(self, schema: Schema) -> Self:
        """The same captions for a model that exists already, with photos if the stored features do not suit it."""
        copied = self.with_photos() if _is_retrained(self._leader, schema) else copy.copy(self)
        copied._labels, copied._labelled = {}, None
        copied._adopt(schema)
        return copied

    def _adopt(self, schema: Schema) -> None:
        for source in self.sources:
            if not _is_retrained(source, schema):
                source.check_features(schema.encoder, reader="the model")
            elif not self.reads_photos:
                raise InputError(
                    f"{source.manifest.folder} holds features from before or after the model's backbone was trained. "
                    "Open it with photos=True, or prepare it again with this model as its backbone."
                )
        self.schema, self._encoder = schema, schema.encoder

    @property
    def reads_photos(self) -> bool:
        return self._photo_paths is not None

    def with_photos(self) -> Self:
        """The same captions and labels, with pixels in place of stored features."""
        copied = copy.copy(self)
        copied._photo_paths = self._photo_paths or self._find_photos()
        return copied

    @cached_property
    def word_counts(self) -> WordCounts:
        return WordCounts.of(self.captions("train"), punctuation=self.settings.punctuation)

    @cached_property
    def schema(self) -> Schema:
        checksum, counts, text = self._encoder.tuning, self.word_counts, self.settings
        tuned = TunedWeights.read(self.manifest.folder, checksum) if checksum else TunedWeights()
        vocabulary = Vocabulary.of(counts.tokens(text.min_count, text.max_words), counts, self.captions("train"), text)
        names = everyday_names() if text.everyday_names else ()
        return Schema(self._encoder, vocabulary, names=names, tuned=tuned)

    def labels(self, split: str) -> Labels:
        if split not in self._labels:
            self._labels[split] = Labels(self._sources_of(split), split, self.schema.vocabulary)
        return self._labels[split]

    def labelled_schema(self, *, styles: bool | None = True, tags: bool = True) -> Schema:
        """`schema`, with styles and tags. Tagging is slow, so it waits until this is called.

        Batches then bring those labels, and a derived caption for some images. Models without labels pass both over.
        """
        schema = self.labels("train").add_to(self.schema, styles=styles, tags=tags)
        if schema.styles or schema.tags:
            self._labelled = schema
        return schema

    @property
    def grid_share(self) -> float:
        """The share of an epoch's images that have more regions than the whole photo: 0 for sentences alone."""
        images = [source.weight * source.manifest.count("train") for source in self.sources]
        photos = [count for count, source in zip(images, self.sources, strict=True) if not source.manifest.is_text]
        return sum(photos) / sum(images) if any(images) else 1.0

    def count(self, split: str) -> int:
        return sum(source.manifest.count(split) for source in self._sources_of(split))

    def references(self, split: str) -> dict[str, list[str]]:
        """By the image's name, which photos of different folders may share."""
        references: dict[str, list[str]] = defaultdict(list)
        for entry in self._entries(split):
            references[entry.image] += entry.captions
        return dict(references)

    def captions(self, split: str) -> list[str]:
        return [caption for entry in self._used_entries(split) for caption in entry.captions]

    def seen_by(self, model: Any, split: str) -> set[str]:
        """The held-out images that `model` has trained on, which no score may count."""
        entries = self._entries(split) if split != "train" and self.count(split) else []
        return {entry.image for entry in entries if model.has_seen(entry)}

    def training_photos(self) -> list[Entry]:
        """Without the sentences that have no photo."""
        return [entry for source in self.sources if not source.manifest.is_text for entry in source.entries("train")]

    def steps(self, batch_size: int = BATCH_SIZE) -> int:
        """How many batches a training epoch has."""
        return sum(portion.steps for portion in plan_epoch(self.sources, batch_size))

    def batches(
        self, split: str, batch_size: int = BATCH_SIZE, *, seed: int | None = None, part: Part = WHOLE
    ) -> tf.data.Dataset:
        """One epoch. The training split is shuffled, and repeated if it is too small to fill 30 steps.

        A batch has `regions`, `boxes` and `mask` [images, regions, ...], `captions` [images, captions, length]
        with zeros for padding, and `image` and the `fingerprints` of the schemas that it suits.
        Each comes from one folder, and one of sentences has at least twice `batch_size`.
        With `part`, it is one worker's share of the images.
        """
        with tf.init_scope():  # these are worked out eagerly, even where this is called inside another pipeline
            schema, vocabulary = self._labelled or self.schema, self.schema.vocabulary
            read_labels = self.labels(split).reader(schema) if schema.styles or schema.tags else None
        suited = [
            each.photo_fingerprint if self.reads_photos else each.fingerprint
            for each in (schema, Schema(schema.encoder, vocabulary))
        ]

        def finish(source: Source, batch: Batch) -> Batch:
            kept = {name: batch[name] for name in ("image", "regions", "boxes", "mask")}
            text = read_labels(batch) if read_labels else {"captions": vocabulary.encode_groups(batch["captions"])}
            return self._with_pixels(source, kept) | text | _fingerprints(batch, suited)

        if split != "train":
            return read_batches(self.manifest, split, batch_size, partial(finish, self._leader), part=part)
        portions = plan_epoch(self.sources, batch_size, part)
        read = partial(read_batches, split=split, shuffle=True, seed=seed, part=part)
        streams = [
            read(
                source.manifest,
                batch_size=portion.batch_size,
                finish=partial(finish, source),
                passes=portion.passes,
                left_out=source.left_out,
            )
            for source, portion in zip(self.sources, portions, strict=True)
        ]
        return take_turns(streams, [portion.steps for portion in portions])

    def features(self, split: str, batch_size: int = 100) -> tf.data.Dataset:
        """Each image once, in the order of `references`, with its captions left as text."""
        suited = [digest(self._encoder.identity)]

        def finish(source: Source, batch: Batch) -> Batch:
            return self._with_pixels(source, batch) if self.reads_photos else batch | _fingerprints(batch, suited)

        streams = [read_batches(s.manifest, split, batch_size, partial(finish, s)) for s in self._sources_of(split)]
        return reduce(tf.data.Dataset.concatenate, streams)

    def reference_ids(self, split: str = "train") -> tf.data.Dataset:
        """Each image's captions once, as ids of words. A reward counts its n-grams in these."""
        vocabulary, counts = self.schema.vocabulary, [len(entry.captions) for entry in self._used_entries(split)]
        by_image = tf.RaggedTensor.from_row_lengths(tf.constant(self.captions(split), tf.string), counts)

        @tf.autograph.experimental.do_not_convert
        def encode(first: tf.Tensor) -> tf.Tensor:
            return vocabulary.words(vocabulary.encode_groups(by_image[first : first + IMAGES_AT_ONCE]))

        return tf.data.Dataset.range(0, len(counts), IMAGES_AT_ONCE).map(encode, num_parallel_calls=2)

    def token_counts(self) -> np.ndarray:
        """How often the training captions have each id. In a large set, all but whole words go by a sample."""
        vocabulary, captions = self.schema.vocabulary, self.captions("train")
        stride = math.ceil(len(captions) / SAMPLED_CAPTIONS)
        sample = known(vocabulary.encode(captions[::stride]).values, len(vocabulary))
        counts = stride * np.bincount(sample, minlength=len(vocabulary))
        for number, token in enumerate(vocabulary.tokens, FIRST_WORD):
            if stride > 1 and token.is_word and not token.joins_previous:
                counts[number] = self.word_counts.counts[token.text]
        return counts

    def _sources_of(self, split: str) -> list[Source]:
        return self.sources if split == "train" else [self._leader]

    def _entries(self, split: str) -> list[Entry]:
        return [entry for source in self._sources_of(split) for entry in source.entries(split)]

    def _used_entries(self, split: str) -> list[Entry]:
        """Without those that would leak, which may shape no vocabulary, reward or list of sentences either."""
        sources = {source: set(source.left_out) for source in self._sources_of(split)}
        return [entry for source, gone in sources.items() for entry in source.entries(split) if entry.image not in gone]

    def _find_photos(self) -> dict[Source, dict[str, PathLike]]:
        return {source: _photo_paths(source) for source in self.sources}

    def _with_pixels(self, source: Source, batch: Batch) -> Batch:
        """The stored boxes stay, so that users' own are kept and no detector runs."""
        if self._photo_paths is None or (size := self._encoder.image_size) is None:
            return batch
        paths = self._photo_paths[source]

        def load(images: np.ndarray) -> np.ndarray:
            return np.stack([load_photo(paths[image.decode()], size) for image in images])

        pixels = tf.ensure_shape(tf.numpy_function(load, [batch["image"]], tf.uint8), [None, size, size, 3])
        return {name: part for name, part in batch.items() if name != "regions"} | {"pixels": pixels}


def _photo_paths(source: Source) -> dict[str, PathLike]:
    manifest = source.manifest
    if manifest.photos is None:
        raise InputError(f"{manifest.folder} was not made from photos, which a trained backbone needs.")
    folder, splits = PhotoFolder(manifest.photos), filter(manifest.count, SPLITS)
    return {entry.image: folder.locate(entry.image) for split in splits for entry in source.entries(split)}


def _is_retrained(source: Source, schema: Schema) -> bool:
    """Whether the features come from the model's backbone and regions, but at another stage of its training."""
    stored, ours = source.encoder, schema.encoder
    same_base_model = stored.with_tuning("").identity == ours.with_tuning("").identity
    return same_base_model and stored.tuning != ours.tuning


def _fingerprints(batch: Batch, suited: list[int]) -> Batch:
    return {"fingerprints": tf.tile(tf.constant([suited], tf.int64), [tf.size(batch["image"]), 1])}
