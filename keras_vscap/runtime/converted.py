"""Runs a `.keras` model's int8 conversions. Once they are cached, TensorFlow is not even imported."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np

from keras_vscap.data.language import Language
from keras_vscap.data.seen_photos import SeenPhotos
from keras_vscap.decoding.options import Candidate, DecodingOptions
from keras_vscap.decoding.outputs import Trace, read_captions, read_trace
from keras_vscap.decoding.request import Request, make_request, no_edits
from keras_vscap.runtime.base import PhotoCaptioner
from keras_vscap.utils.interpreters import Interpreters, useful_threads
from keras_vscap.vision.description import EncoderDescription
from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import Entry, Manifest
from tfrecords_tools.matching import PhotoFolder
from tfrecords_tools.photos import Photo, load_photo

logger = logging.getLogger(__name__)

Arrays: TypeAlias = dict[str, np.ndarray]

PLAIN, BY_REQUEST = "serving_default", "by_request"  # the decoder's signatures. The first is quicker.
SEARCHING_FAMILIES = ("VSLSTM", "CRUR", "VSCRUR")  # those whose decoders are known to convert
PHOTOS_AHEAD = 256
KEPT_DECODERS = 4  # in memory, for a program that changes its beam


class Conversions(Protocol):
    """Where a model's TFLite files come from."""

    path: Path
    family: str
    config: dict[str, Any]

    @property
    def keras_model(self) -> Any: ...

    def encoder(self) -> bytes: ...

    def decoder(self, beam: int, n_best: int) -> bytes: ...


class ConvertedCaptioner(PhotoCaptioner):
    """The image encoder and the decoder are TFLite files of their own, so models of one backbone share the larger.

    Which parts run in int8 depends only on the model and the options, never on what the cache holds. So does a caption.
    """

    def __init__(self, files: Conversions) -> None:
        self.source, self._files, self._schema = files.path, files, files.config["schema"]
        self._seen_photos = SeenPhotos(files.config["seen_photos"])
        self._decoder = lru_cache(KEPT_DECODERS)(lambda *sizes: Interpreters(files.decoder(*sizes)))

    def as_keras(self) -> Any:
        return self._files.keras_model

    def export(self, *arguments: Any, **options: Any) -> Any:
        return self.as_keras().export(*arguments, **options)

    @cached_property
    def encoder_description(self) -> EncoderDescription:
        return EncoderDescription.from_config(self._schema["encoder"])

    @property
    def attribute_words(self) -> tuple[str, ...]:
        return tuple(self._schema["attributes"])

    @property
    def has_gate(self) -> bool:
        return self._files.config["settings"].get("attribute_gate", False)

    @property
    def styles(self) -> tuple[str, ...]:
        return tuple(self._schema["styles"])

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(self._schema["tags"])

    def has_seen(self, entry: Entry) -> bool:
        return entry in self._seen_photos

    def encode_photo(self, photo: Photo) -> Arrays:
        return self._encoder(pixels=load_photo(photo, self.encoder_description.image_size or 0)[None])

    def trace(self, features: Arrays, options: DecodingOptions, edits: Request) -> Trace:
        if not self._converts(options):
            return self.as_keras().trace(features, options, edits)
        return read_trace(self._search(options, edits)(features), self.tags)

    def candidates(self, photos: Sequence[Photo], **options: object) -> Iterator[list[Candidate] | InputError]:
        chosen = DecodingOptions.of(options)
        if not len(photos):
            return
        decode, _ = self._decode(chosen), self._encoder  # both are converted before the threads start

        def caption(photo: Photo) -> list[Candidate] | InputError:
            try:
                features = self.encode_photo(photo)
            except InputError as error:
                return error
            return decode(features)

        with ThreadPoolExecutor(useful_threads()) as pool:
            for start in range(0, len(photos), PHOTOS_AHEAD):
                yield from pool.map(caption, photos[start : start + PHOTOS_AHEAD])

    def caption_split(self, manifest: Manifest, split: str, **options: object) -> dict[str, str]:
        """From the photos, since a split's stored features are not exactly those that `caption` sees."""
        ours, stored = self.encoder_description, EncoderDescription.from_config(manifest.encoder)
        if stored.with_tuning("").identity != ours.with_tuning("").identity:
            manifest.check_features(ours.get_config())
        if _has_photos(manifest, split):
            return super().caption_split(manifest, split, **options)
        logger.warning(
            "The photos of %s are not at hand, so its stored features are captioned, as with --precision float32.",
            manifest.folder,
        )
        return self.as_keras().caption_split(manifest, split, **options)

    @cached_property
    def _language(self) -> Language:
        return Language.from_config(self._schema)

    @cached_property
    def _encoder(self) -> Interpreters:
        return Interpreters(self._files.encoder())

    def _converts(self, options: DecodingOptions) -> bool:
        return self._files.family in SEARCHING_FAMILIES and not self.tags and not options.sample

    def _decode(self, options: DecodingOptions) -> Callable[[Arrays], list[Candidate]]:
        if self._converts(options):
            search = self._search(options, {})
            return lambda features: read_captions(search(features))
        model, encoder = self.as_keras(), self.encoder_description
        shape = (1, encoder.region_count)
        blank = {"regions": np.zeros((*shape, encoder.feature_size), np.float32), "mask": np.ones(shape, bool)}
        model.decode(blank, options)  # traces before the threads start, since that may import what disturbs them
        return lambda features: model.decode(features, options)[0]

    def _search(self, options: DecodingOptions, edits: Request) -> Callable[[Arrays], Arrays]:
        signature, request = PLAIN, {}
        if edits or options != DecodingOptions(beam=options.beam, n_best=options.n_best):
            signature, request = BY_REQUEST, make_request(self._language, options, self.encode_photo, every_rule=True)
            request |= edits or no_edits(len(self.attribute_words))
        decoder = self._decoder(options.beam, options.n_best)
        return lambda features: decoder(signature, regions=features["regions"], mask=features["mask"], **request)


def _has_photos(manifest: Manifest, split: str) -> bool:
    if manifest.photos is None:
        return False
    try:
        folder = PhotoFolder(manifest.photos)
        return all(folder.locate(entry.image) for entry in manifest.entries(split))
    except InputError:
        return False
