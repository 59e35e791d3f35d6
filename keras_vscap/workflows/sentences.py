"""Sentences that have no photo in, a data set out."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from keras_vscap.runtime.base import PhotoCaptioner
from keras_vscap.vision.description import EncoderDescription
from keras_vscap.vision.sentence_map import SentenceMap
from keras_vscap.workflows.preparing import description_of
from tfrecords_tools.captions.sentences import read_sentences
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike
from tfrecords_tools.manifest import Entry, Manifest

if TYPE_CHECKING:
    from keras_vscap.vision.text_tower import TextTower
    from tfrecords_tools.records import Regions

logger = logging.getLogger(__name__)

SENTENCE_BACKBONE = "siglip2-base"  # it learnt beside the text tower, so a sentence says more about its features
MIN_PAIRED_PHOTOS, MAX_PAIRS = 50, 12_288
PAIRS_AT_ONCE = 256
MIN_EXPLAINED_VARIANCE = 0.05


def prepare_sentences(
    sentences: PathLike,
    out: PathLike,
    *,
    backbone: "PathLike | PhotoCaptioner | None" = None,
    pairs: PathLike | None = None,
    overwrite: bool = False,
) -> Manifest:
    """Writes a data set in which each sentence stands in for a photo that it describes.

    Args:
        sentences: A text file with one sentence a line, in any language.
        out: The folder to write. The same call carries on after an interruption.
        backbone: "siglip2-base" (the default) or "dinov2-small", or a captioning model that has one of them. To mix
            the sentences with photos, give the backbone of those.
        pairs: A prepared data set of captioned photos, with any backbone. The map from sentences to its features is
            then fitted on its training split.
        overwrite: Whether to update a different data set that is at `out`.

    Returns:
        The data set's manifest.

    Example:
        ```python
        keras_vscap.prepare_sentences("sentences.txt", "data/text")
        keras_vscap.train("data/text", "runs/text")
        ```
    """
    if backbone and pairs:
        raise InputError("The data set of --pairs has its backbone already. Leave out --backbone.")
    rows = read_sentences(sentences)
    origin = _paired_photos(pairs) if pairs else _shipped_map(backbone or SENTENCE_BACKBONE)

    # TensorFlow loads only now, so that a mistake in the files is reported at once.
    from keras_vscap.vision.text_tower import TextTower
    from keras_vscap.vision.tuning import TunedWeights
    from tfrecords_tools.writing import check_destination, write_dataset

    check_destination(out)
    if isinstance(origin, SentenceMap):
        tower, sentence_map = TextTower(expected=len(rows)), origin
    else:
        tower = TextTower(expected=len(rows) + origin.count("train"))
        sentence_map = fit_map(origin, tower, SentenceMap.shipped_for(EncoderDescription.from_config(origin.encoder)))
    source, splits = _MappedSentences(tower, sentence_map), {row.image: "train" for row in rows}
    manifest = write_dataset(rows, splits, source, out, noise=sentence_map.noise, overwrite=overwrite)
    if isinstance(origin, Manifest) and (tuning := sentence_map.encoder.tuning):  # a model needs them to read a photo
        TunedWeights.read(origin.folder, tuning).write(manifest.folder)
    return manifest


def fit_map(paired: Manifest, tower: "TextTower", prior: SentenceMap | None = None) -> SentenceMap:
    """On the training photos' first captions and, while there is room, on their others."""
    from tfrecords_tools.pipeline import read_batches

    batches = read_batches(paired, "train", PAIRS_AT_ONCE, finish=lambda batch: batch).take(MAX_PAIRS // PAIRS_AT_ONCE)
    photos = np.concatenate([batch["regions"][:, 0] for batch in batches])
    by_turn = sorted(
        (turn, number, caption)
        for number, entry in zip(range(len(photos)), paired.entries("train"), strict=False)
        for turn, caption in enumerate(entry.captions)
    )
    _, numbers, captions = zip(*by_turn[:MAX_PAIRS], strict=True)
    starts = tqdm(range(0, len(captions), PAIRS_AT_ONCE), desc="Fitting the map", disable=None, leave=False)
    sentences = np.concatenate([tower(captions[first : first + PAIRS_AT_ONCE]) for first in starts])

    encoder = EncoderDescription.from_config(paired.encoder)
    fitted = SentenceMap.fit(encoder, sentences, photos[list(numbers)], np.array(numbers), prior)
    finding = f"Captions explain {max(0, fitted.explained_variance):.0%} of the variance of {paired.folder}'s photos"
    if not fitted.explained_variance >= MIN_EXPLAINED_VARIANCE:
        raise InputError(f"{finding}, which is too little to learn from. Give --pairs more captioned photos.")
    logger.info("%s.", finding)
    return fitted


def _paired_photos(path: PathLike) -> Manifest:
    manifest = Manifest.read(path)
    if manifest.is_text or manifest.count("train") < MIN_PAIRED_PHOTOS:
        raise InputError(f"--pairs needs at least {MIN_PAIRED_PHOTOS} captioned training photos, which {path} lacks.")
    return manifest


def _shipped_map(backbone: "PathLike | PhotoCaptioner") -> SentenceMap:
    shipped = SentenceMap.shipped()
    if backbone in shipped:
        return shipped[str(backbone)]
    if (encoder := description_of(backbone)) and (found := SentenceMap.shipped_for(encoder)):
        return replace(found, encoder=encoder)
    raise InputError(
        f"Only {' and '.join(shipped)} come with a map from sentences, and only as they were pretrained. "
        "Prepare some captioned photos with this backbone, and give them with --pairs DATA."
    )


class _MappedSentences:
    """A source of features with one region: the whole photo's."""

    photos: str | None = None

    def __init__(self, tower: "TextTower", sentence_map: SentenceMap) -> None:
        self._tower, self._map, self._checksum = tower, sentence_map, sentence_map.checksum
        self.description = sentence_map.encoder.get_config()

    def digest(self, image: str, image_id: int | str | None) -> str:
        return hashlib.sha256((self._checksum + image).encode()).hexdigest()[:32]  # `image` has the text's hash

    def regions(self, entries: Sequence[Entry]) -> "Iterator[Regions]":
        from tfrecords_tools.records import WHOLE_PHOTO, Regions

        for vector in self._map(self._tower([entry.captions[0] for entry in entries])):
            yield Regions(vector[None], np.array([WHOLE_PHOTO]))
