"""Captions a photo, and keeps what the model attended to and detected on the way."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from keras_vscap.decoding.contract import Features
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.explaining.editing import STRENGTH, Edits
from keras_vscap.explaining.explanation import Box, ExplainedWord, Explanation
from keras_vscap.explaining.pictures import shrunk
from keras_vscap.models.captioner import Captioner
from keras_vscap.models.ensemble import Ensemble
from keras_vscap.models.word_by_word import WordByWordCaptioner
from keras_vscap.text import FIRST_WORD
from keras_vscap.vision.regions import most_attended
from keras_vscap.workflows.loading import Models, load_model
from tfrecords_tools.errors import InputError
from tfrecords_tools.photos import Photo, open_photo
from tfrecords_tools.records import as_batch
from tfrecords_tools.sources import encode_photos

PREVIEW_SIZE = 1024


def explain(
    model: Models,
    photo: Photo,
    *,
    raised: str | Sequence[str] = (),
    suppressed: str | Sequence[str] = (),
    swapped: Mapping[str, str] | None = None,
    strength: float = STRENGTH,
    **options: Any,
) -> Explanation:
    """`raised`, `suppressed` and `swapped` (old word → new) edit attributes. `options` are `DecodingOptions`."""
    edits = Edits.of(raised, suppressed, swapped, strength)
    return Sight(explainable(model), photo).explain(edits, **options)


def explainable(source: Models, backbone: str | None = None) -> Captioner:
    model = load_model(source, backbone=backbone)
    if isinstance(model, Ensemble):
        raise InputError("An ensemble has no one attention or detector to show. Explain its members one by one.")
    if not isinstance(model, Captioner):
        raise InputError("An export cannot be explained. Give the run folder or .keras file that it came from.")
    return model


class Sight:
    """A photo as a model sees it: encoded once, to be explained under any edits and options."""

    def __init__(self, model: Captioner, photo: Photo) -> None:
        upright = open_photo(photo)
        (regions,) = encode_photos([photo], model.image_encoder())  # not `upright`, so as to agree with `caption`
        if isinstance(regions, InputError):
            raise regions
        self.model, self.size, self.preview = model, upright.size, shrunk(upright, PREVIEW_SIZE)
        self.features = as_batch([regions])
        self.detected = model.attributes(self.features).numpy()  # [1, attributes]
        named = zip(model.attribute_words, self.detected[0].tolist(), strict=True)
        self.attributes = dict(sorted(named, key=lambda pair: -pair[1]))
        pixels = (regions.boxes.astype(float) * (2 * upright.size)).round(1)
        self.boxes: tuple[Box, ...] = tuple(map(tuple, pixels.tolist()))

    def explain(self, edits: Edits | None = None, **options: Any) -> Explanation:
        chosen = DecodingOptions.of(options)
        if chosen.sample or chosen.n_best > 1:
            raise InputError("An explanation is of the best caption. Leave out sample and n_best.")
        unedited = self._explain(self.detected, chosen)
        if edits is None or not edits.values:
            return unedited
        edited = self._explain(edits.apply(self.detected, self.model.attribute_words), chosen)
        return replace(edited, edits=edits.values, unedited=unedited)

    def _explain(self, attributes: np.ndarray, options: DecodingOptions) -> Explanation:
        model, features = self.model, self.features | {"attributes": tf.constant(attributes)}
        if isinstance(model, WordByWordCaptioner):
            caption, score, words = self._word_by_word(model, features, options)
        else:
            caption, score = model.generate(features, options)[0][0].text, None
            words = tuple(map(ExplainedWord, caption.split()))
        grid = model.schema.encoder.grid
        return Explanation(caption, score, words, self.attributes, self.boxes, grid, self.size, self.preview)

    def _word_by_word(
        self, model: WordByWordCaptioner, features: Features, options: DecodingOptions
    ) -> tuple[str, float | None, tuple[ExplainedWord, ...]]:
        # Run eagerly: for one photo that is quicker than tracing.
        found = {name: values[0, 0].numpy() for name, values in model.search(features, options, notes=True).items()}
        tokens, vocabulary = found["tokens"], model.schema.vocabulary

        def explained(step: int) -> ExplainedWord:
            entry = vocabulary.words[tokens[step] - FIRST_WORD]
            tag = model.schema.tags[found["tags"][step]] if "tags" in found else None
            word = ExplainedWord(entry.spelling if step else entry.opening, tag)
            if "attention" not in found:
                return word
            attention = found["attention"][step]
            region = int(most_attended(attention))
            return replace(word, region=region, box=self.boxes[region], attention=tuple(attention.tolist()))

        words = tuple(map(explained, np.flatnonzero(tokens >= FIRST_WORD).tolist()))
        return vocabulary.decode(tokens[None])[0], float(found["scores"]), words
