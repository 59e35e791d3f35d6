"""Captions a photo, and keeps what the model attended to and detected on the way. Loads without TensorFlow."""

import logging
from dataclasses import replace

import numpy as np

from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.decoding.outputs import Trace
from keras_vscap.explaining.editing import Edits
from keras_vscap.explaining.explanation import Box, ExplainedWord, Explanation
from keras_vscap.explaining.pictures import fitted
from keras_vscap.runtime.base import PhotoCaptioner
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import PathLike, as_path
from tfrecords_tools.photos import Photo, open_photo

logger = logging.getLogger(__name__)

PREVIEW_SIZE = 1024


class Explainer:
    """Encodes a photo once, to explain it under any edits and options. The captions are those of `model.caption`."""

    def __init__(self, model: PhotoCaptioner, photo: Photo) -> None:
        self.model, self.features = model, model.encode_photo(photo)
        upright = open_photo(photo)
        self.size, self.preview = upright.size, fitted(upright, PREVIEW_SIZE, enlarge=False)
        self.path = as_path(photo).absolute() if isinstance(photo, PathLike) else None
        pixels = (self.features["boxes"][0].astype(float) * (2 * upright.size)).round(1)
        self.boxes: tuple[Box, ...] = tuple(map(tuple, pixels.tolist()))

    @property
    def attributes(self) -> dict[str, float]:
        """Each attribute's probability, the likeliest first."""
        return self.explain().attributes

    def explain(self, edits: Edits | None = None, **options: object) -> Explanation:
        model, chosen = self.model, DecodingOptions.of(options)
        if chosen.sample or chosen.n_best > 1:
            raise InputError("An explanation is of the best caption. Leave out sample and n_best.")
        unedited = self._explanation(model.trace(self.features, chosen, {}))
        if edits is None or not edits.values:
            return unedited
        if model.has_gate:
            edits = replace(edits, strength=1.0)
        edited = self._explanation(model.trace(self.features, chosen, edits.as_request(model.attribute_words)))
        edited = replace(edited, edits=edits.values, unedited=unedited)
        if words := edited.still_said:
            logger.warning("Suppressing did not remove %s. To be sure of that, use ban.", some_of(map(repr, words)))
        return edited

    def _explanation(self, trace: Trace) -> Explanation:
        detected = zip(self.model.attribute_words, trace.attributes.tolist(), strict=True)
        return Explanation(
            caption=trace.caption.text,
            score=trace.caption.score,
            words=tuple(self._word(trace, place) for place in range(len(trace.words))),
            attributes=dict(sorted(detected, key=lambda pair: -pair[1])),
            regions=self.boxes,
            grid=self.model.encoder_description.grid,
            size=self.size,
            preview=self.preview,
            path=self.path,
            confidence=trace.caption.confidence,
        )

    def _word(self, trace: Trace, place: int) -> ExplainedWord:
        word = ExplainedWord(trace.words[place], trace.caption.tags[place] if trace.caption.tags else None)
        if trace.attention is None:
            return word
        attention = trace.attention[place]
        region = 1 + int(np.argmax(attention[1:])) if len(attention) > 1 else 0  # the whole photo points at nothing
        return replace(word, region=region, box=self.boxes[region], attention=tuple(attention.tolist()))
