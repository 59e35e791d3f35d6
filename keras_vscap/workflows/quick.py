"""Captions with a `.keras` model's int8 conversion. Once that is cached, TensorFlow is not even imported."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from keras_vscap.data.seen_photos import SeenPhotos
from keras_vscap.decoding.found import read_candidates
from keras_vscap.decoding.options import Candidate, DecodingOptions
from keras_vscap.runtime.base import PhotoCaptioner
from keras_vscap.runtime.model_file import read_config
from keras_vscap.utils.cache import converted
from keras_vscap.utils.interpreters import Interpreters
from keras_vscap.vision.description import EncoderDescription
from keras_vscap.vision.weights import HUB_MODELS, checksum_of
from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import Entry, Manifest
from tfrecords_tools.matching import PhotoFolder
from tfrecords_tools.photos import Photo, load_photo

if TYPE_CHECKING:
    from keras_vscap.models import Captioner
    from keras_vscap.vision.networks import BackboneSource

logger = logging.getLogger(__name__)

SEARCHING_FAMILIES = ("VSLSTM", "CRUR", "VSCRUR")  # those whose decoders are known to convert
MAX_THREADS = 8  # each has its own copy of the weights
PHOTOS_AHEAD = 256
KEPT_DECODERS = 4  # in memory, for a program that changes its options

Decode: TypeAlias = Callable[[dict[str, np.ndarray]], list[list[Candidate]]]


class QuickCaptioner(PhotoCaptioner):
    """The image encoder and the decoder are TFLite files of their own, so models of one backbone share the larger.

    Which parts run in int8 depends only on the model and the options, never on what the cache holds. So does a caption.

    Args:
        path: A `.keras` file.
        backbone: Its backbone, if that has moved.
    """

    source: Path

    def __init__(self, path: Path, backbone: "BackboneSource | None" = None) -> None:
        self.source, self._backbone = path.absolute(), backbone
        self._family, config = read_config(path)
        try:
            self.encoder = EncoderDescription.from_config(config["schema"]["encoder"])
            self.tags = tuple(config["schema"]["tags"])
            self._seen_photos = SeenPhotos(config["seen_photos"])
        except (KeyError, TypeError) as error:
            raise InputError(f"{path} is not a keras-vscap model, or it is damaged.") from error
        self._checksum = checksum_of(path)
        self._decoder = lru_cache(KEPT_DECODERS)(self._open_decoder)

    @property
    def suits_int8(self) -> bool:
        """As far as is known: for a grid on one of the backbones that have a name here, trained or not."""
        return bool(self.encoder.grid) and any(self.encoder.checksum == hub.checksum for hub in HUB_MODELS.values())

    @cached_property
    def keras_model(self) -> "Captioner":
        from keras_vscap.models import load_keras_model

        model = load_keras_model(self.source)
        # Or other weights would be cached under this file's keys.
        if checksum_of(self.source) != self._checksum or model.schema.encoder.identity != self.encoder.identity:
            raise InputError(f"{self.source} is damaged, or has changed since it was opened. Try again.")
        return model

    def candidates(self, photos: Sequence[Photo], **options: object) -> Iterator[list[Candidate] | InputError]:
        chosen = DecodingOptions.of(options)
        if not len(photos):
            return
        decode, encode = self._decoder(chosen), self._encode

        def caption(photo: Photo) -> list[Candidate] | InputError:
            try:
                pixels = load_photo(photo, self.encoder.image_size or 0)
            except InputError as error:
                return error
            return decode(encode(pixels=pixels[None]))[0]

        with ThreadPoolExecutor(min(MAX_THREADS, _cores())) as pool:
            for start in range(0, len(photos), PHOTOS_AHEAD):
                yield from pool.map(caption, photos[start : start + PHOTOS_AHEAD])

    def caption_split(self, manifest: Manifest, split: str, **options: object) -> dict[str, str]:
        """From the photos, since a split's stored features are not exactly those that `caption` sees."""
        stored = EncoderDescription.from_config(manifest.encoder)
        if stored.with_tuning("").identity != self.encoder.with_tuning("").identity:
            manifest.check_features(self.encoder.get_config())
        if _has_photos(manifest, split):
            return super().caption_split(manifest, split, **options)
        logger.warning(
            "The photos of %s are not at hand, so its stored features are captioned, as with --precision float32.",
            manifest.folder,
        )
        return self.keras_model.caption_split(manifest, split, **options)

    def has_seen(self, entry: Entry) -> bool:
        return entry in self._seen_photos

    def decoder_key(self, options: DecodingOptions) -> str:
        return f"{self._checksum} {options!r}"

    def convert_decoder(self, options: DecodingOptions) -> bytes:
        from keras_vscap.export.search_graph import convert_search

        return convert_search(self.keras_model, options)

    def convert_encoder(self) -> bytes:
        from keras_vscap.vision.quantized import convert_encoder

        return convert_encoder(self.keras_model.image_encoder(self._backbone))

    @cached_property
    def _encode(self) -> Interpreters:
        return Interpreters(converted("encoder", self.encoder.identity, self.convert_encoder))

    def _open_decoder(self, options: DecodingOptions) -> Decode:
        if options.sample or self.tags or self._family not in SEARCHING_FAMILIES:
            return self._keras_decoder(options)
        key = self.decoder_key(options)
        search = Interpreters(converted("decoder", key, lambda: self.convert_decoder(options), version=_code_version()))
        return lambda features: read_candidates(search(regions=features["regions"], mask=features["mask"]), self.tags)

    def _keras_decoder(self, options: DecodingOptions) -> Decode:
        """For what takes ops that LiteRT lacks."""
        model, shape = self.keras_model, (1, self.encoder.region_count)
        blank = {"regions": np.zeros((*shape, self.encoder.feature_size), np.float32), "mask": np.ones(shape, bool)}
        model.decode(blank, options)  # traces before the threads start, since that may import what disturbs them
        return lambda features: model.decode(features, options)


def _has_photos(manifest: Manifest, split: str) -> bool:
    if manifest.photos is None:
        return False
    try:
        folder = PhotoFolder(manifest.photos)
        return all(folder.locate(entry.image) for entry in manifest.entries(split))
    except InputError:
        return False


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _code_version() -> str:
    """A decoder's graph comes from all over the package, and a checkout changes without a new version number."""
    return "".join(map(checksum_of, sorted(Path(__file__).parents[1].rglob("*.py"))))
