"""How several data sets share a training epoch."""

import logging
import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_vscap.vision.description import EncoderDescription
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import PathLike
from tfrecords_tools.manifest import Entry, Manifest
from tfrecords_tools.pipeline import WHOLE, Part

logger = logging.getLogger(__name__)

Paths = PathLike | Sequence[PathLike]

MIN_EPOCH_STEPS = 30
MIN_VALIDATION_IMAGES = 20  # with fewer, the best epoch is a matter of luck
MAX_WEIGHT = 1000
SENTENCES_FOR_A_CAPTION, MIN_SENTENCES = 2, 10_000  # by default an epoch takes at most the larger of the two
MIN_SENTENCES_FOR_A_PHOTO = 2  # in a batch, since sentences have one region and cost little


class Source:
    """One folder of a mix. Its `weight` is how many times an epoch goes through it."""

    def __init__(self, path: PathLike) -> None:
        self.manifest = manifest = Manifest.read(path)
        self.encoder = EncoderDescription.from_config(manifest.encoder)
        self.entries = cache(lambda split: list(manifest.entries(split)))
        self.weight = 1.0
        self.left_out: list[str] = []  # the images that no batch has, since they would leak into the scores

    @property
    def caption_counts(self) -> list[int]:
        return [len(entry.captions) for entry in self.entries("train")]

    def check_features(self, wanted: EncoderDescription, reader: str) -> None:
        """Sentences have only region 0, so they suit any other regions."""
        if not (self.manifest.is_text and self.encoder.shares_backbone(wanted)):
            self.manifest.check_features(wanted.get_config(), reader)


class Portion(NamedTuple):
    """What one source gives to an epoch."""

    batch_size: int
    passes: int  # the last may be cut short
    steps: int


def open_sources(paths: Paths, weights: Sequence[float] | None) -> list[Source]:
    sources = [Source(path) for path in ([paths] if isinstance(paths, PathLike) else paths)]
    if not sources:
        raise InputError("Give at least one data set.")
    if len({source.manifest.digest for source in sources}) < len(sources):
        raise InputError("The same data set is given twice. Give it once, with a weight of 2.")
    if weights is None:
        weights = _usual_weights(sources)
    elif len(weights) != len(sources) or not all(0 < weight <= MAX_WEIGHT for weight in weights):
        raise InputError(f"Give one weight for each of the {len(sources)} data sets, above 0 and at most {MAX_WEIGHT}.")
    for source, weight in zip(sources, weights, strict=True):
        source.weight = float(weight)
    return sources


def _usual_weights(sources: Sequence[Source]) -> list[float]:
    """1, but less for sentences that would drown the photos."""
    sentences = sum(source.manifest.count("train") for source in sources if source.manifest.is_text)
    captions = sum(sum(source.caption_counts) for source in _photos(sources)) if sentences else 0
    share = min(1, max(SENTENCES_FOR_A_CAPTION * captions, MIN_SENTENCES) / sentences) if captions else 1
    return [share if source.manifest.is_text else 1 for source in sources]


def leading(sources: Sequence[Source]) -> Source:
    """The first source that has enough validation photos. It gives the mix its encoder and its held-out splits."""
    return max(_photos(sources) or sources, key=lambda s: min(s.manifest.count("val"), MIN_VALIDATION_IMAGES))


def leave_out_leaks(sources: Sequence[Source], leader: Source) -> None:
    """Keeps the other sources from training on the photos that the leader holds out, or on their references.

    A sentence that the leader's own training photos have too is no leak.
    """
    others = [source for source in sources if source is not leader]
    splits = [split for split in ("val", "test") if others and leader.manifest.count(split)]
    held_out = [entry for split in splits for entry in leader.entries(split)]
    if not held_out:
        return
    photos = {entry.photo for entry in held_out}
    has_sentences = any(source.manifest.is_text for source in others)
    references = _sentences(held_out) - _sentences(leader.entries("train")) if has_sentences else set()
    for source in others:
        training, folder = source.entries("train"), source.manifest.folder
        if source.manifest.is_text:
            kind, leaked = "references", [entry for entry in training if _letters(entry.captions[0]) in references]
        else:
            kind, leaked = "photos", [entry for entry in training if entry.photo in photos]
        if len(leaked) == len(training):
            raise InputError(f"{folder} has only held-out {kind} of {leader.manifest.folder}. Leave it out.")
        if leaked:
            source.left_out = [entry.image for entry in leaked]
            shown = some_of([entry.captions[0] if source.manifest.is_text else entry.image for entry in leaked], 3)
            logger.warning(
                "%s has held-out %s of %s, which are left out: %s", folder, kind, leader.manifest.folder, shown
            )


def _sentences(entries: Sequence[Entry]) -> set[str]:
    return {_letters(caption) for entry in entries for caption in entry.captions}


def _letters(sentence: str) -> str:
    """The same for sentences that differ only in case, spaces and punctuation."""
    return "".join(filter(str.isalnum, sentence.casefold()))


def plan_epoch(sources: Sequence[Source], batch_size: int, part: Part = WHOLE) -> list[Portion]:
    """A batch of sentences has about as many as a batch of photos has captions. A short epoch is repeated."""
    sizes, steps = [], []
    for source in sources:
        wanted = round(batch_size * _sentences_for_a_photo(sources)) if source.manifest.is_text else batch_size
        images = len(part.of(source.manifest.count("train")))
        sizes.append(min(wanted, images))
        steps.append(Fraction(str(source.weight)) * images / sizes[-1])
    repeats = math.ceil(MIN_EPOCH_STEPS / sum(steps))
    return [
        Portion(size, passes=math.ceil(repeats * source.weight), steps=math.ceil(repeats * own))
        for source, size, own in zip(sources, sizes, steps, strict=True)
    ]


def take_turns(streams: Sequence[tf.data.Dataset], steps: Sequence[int]) -> tf.data.Dataset:
    """So many batches of each stream, spread evenly. Workers then all have the same kind of batch at a step."""
    if len(streams) == 1:
        return streams[0].take(steps[0])
    moments = np.concatenate([(np.arange(count) + 0.5) / count for count in steps])
    turns = np.repeat(np.arange(len(steps)), steps)[np.argsort(moments, kind="stable")]
    mixed = tf.data.Dataset.choose_from_datasets(streams, tf.data.Dataset.from_tensor_slices(turns))
    return mixed.apply(tf.data.experimental.assert_cardinality(len(turns)))


def _sentences_for_a_photo(sources: Sequence[Source]) -> float:
    counts = [count for source in _photos(sources) for count in source.caption_counts]
    return max(sum(counts) / max(1, len(counts)), MIN_SENTENCES_FOR_A_PHOTO)


def _photos(sources: Sequence[Source]) -> list[Source]:
    return [source for source in sources if not source.manifest.is_text]
