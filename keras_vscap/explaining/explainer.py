"""Captions a photo, and keeps what the model attended to and detected on the way."""

import logging
from dataclasses import replace

import numpy as np
import tensorflow as tf

from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.explaining.editing import Edits
from keras_vscap.explaining.explanation import Box, ExplainedWord, Explanation
from keras_vscap.explaining.pictures import fitted
from keras_vscap.models.captioner import Captioner
from keras_vscap.models.ensemble import Ensemble
from keras_vscap.models.word_by_word import WordByWordCaptioner
from keras_vscap.runtime.base import PhotoCaptioner
from keras_vscap.vision.regions import most_attended
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import PathLike, as_path
from tfrecords_tools.photos import Photo, open_photo
from tfrecords_tools.records import as_batch
from tfrecords_tools.sources import encode_photos

logger = logging.getLogger(__name__)

PREVIEW_SIZE = 1024


class Explainer:
    """Encodes a photo once, to explain it under any edits and options."""

    def __init__(self, model: PhotoCaptioner, photo: Photo) -> None:
        if isinstance(model, Ensemble):
            raise InputError("An ensemble has no one attention or detector to show. Explain its members one by one.")
        if not isinstance(model, Captioner):
            raise InputError("An export cannot be explained. Give the run folder or .keras file that it came from.")
        upright = open_photo(photo)
        (regions,) = encode_photos([photo], model.image_encoder())  # not `upright`, so as to agree with `caption`
        if isinstance(regions, InputError):
            raise regions
        self.model, self.size, self.preview = model, upright.size, fitted(upright, PREVIEW_SIZE, enlarge=False)
        self.path = as_path(photo).absolute() if isinstance(photo, PathLike) else None
        self.features = as_batch([regions])
        self.detected = model.attributes(self.features).numpy()  # [1, attributes]
        named = zip(model.attribute_words, self.detected[0].tolist(), strict=True)
        self.attributes = dict(sorted(named, key=lambda pair: -pair[1]))
        pixels = (regions.boxes.astype(float) * (2 * upright.size)).round(1)
        self.boxes: tuple[Box, ...] = tuple(map(tuple, pixels.tolist()))

    def explain(self, edits: Edits | None = None, **options: object) -> Explanation:
        chosen = DecodingOptions.of(options)
        if chosen.sample or chosen.n_best > 1:
            raise InputError("An explanation is of the best caption. Leave out sample and n_best.")
        unedited = self._explain(self.detected, chosen)
        if edits is None or not edits.values:
            return unedited
        if self.model.has_gate:
            edits = replace(edits, strength=1.0)
        edited = self._explain(edits.apply(self.detected, self.model.attribute_words), chosen)
        edited = replace(edited, edits=edits.values, unedited=unedited)
        if words := edited.still_said:
            logger.warning("Suppressing did not remove %s. To be sure of that, use ban.", some_of(map(repr, words)))
        return edited

    def _explain(self, attributes: np.ndarray, options: DecodingOptions) -> Explanation:
        model, features = self.model, self.features | {"attributes": tf.constant(attributes)}
        photo = (self.attributes, self.boxes, model.schema.encoder.grid, self.size, self.preview, self.path)
        if not isinstance(model, WordByWordCaptioner):
            caption = model.decode(features, options)[0][0].text
            words = tuple(map(ExplainedWord, caption.split()))
            return Explanation(caption, None, words, *photo, confidence=self._confidence(caption))
        # Run eagerly: for one photo that is quicker than tracing.
        found = {name: values[0, 0].numpy() for name, values in model.search(features, options, notes=True).items()}
        tokens, vocabulary = found["tokens"], model.schema.vocabulary

        def explained(place: int, text: str) -> ExplainedWord:
            word = ExplainedWord(text, model.schema.tags[found["tags"][place]] if "tags" in found else None)
            if "attention" not in found:
                return word
            attention = found["attention"][place]
            region = int(most_attended(attention))
            return replace(word, region=region, box=self.boxes[region], attention=tuple(attention.tolist()))

        texts = vocabulary.word_texts(tf.constant(tokens[None]))[0, : found["word_count"]].numpy()
        words = tuple(explained(place, text.decode()) for place, text in enumerate(texts))
        caption = vocabulary.decode(tokens[None])[0]
        return Explanation(caption, float(found["scores"]), words, *photo, confidence=self._confidence(caption))

    def _confidence(self, caption: str) -> float:
        """By what was detected, so that an edit cannot vouch for its own word."""
        tokens = self.model.schema.vocabulary.encode([caption]).to_tensor()
        return float(self.model.confidence(self.features, tokens[None])[0, 0])
