"""How well a model follows a style and predicts parts of speech, as the parser judges."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.models.word_by_word import WordByWordCaptioner
from keras_vscap.runtime.base import PhotoCaptioner
from keras_vscap.text.clauses import STYLES, style_of
from keras_vscap.text.grammar import load_parser
from keras_vscap.training.objectives import CrossEntropy, Mean, StepInfo
from tfrecords_tools.manifest import Manifest
from tfrecords_tools.pipeline import Batch


def grammar_scores(
    model: PhotoCaptioner, manifest: Manifest, split: str, captions: Sequence[str], style: str | None
) -> dict[str, float]:
    """In percent, where they can be had: how often tags are right, and how often `captions` have the `style`."""
    scores = {}
    if isinstance(model, WordByWordCaptioner) and model.schema.tags:
        data = CaptionDataset.for_schema(manifest.folder, model.schema)
        if data.labels(split).grammar:
            scores["Tag accuracy"] = 100 * _tag_accuracy(model, model.encoded(data.batches(split, 100)))
    if style and style.lower() in STYLES and (parser := load_parser()):
        is_delivered = [style_of(sentence) == style.lower() for sentence in parser.pipe(captions)]
        scores["Style delivered"] = 100 * float(np.mean(is_delivered))
    return scores


def _tag_accuracy(model: WordByWordCaptioner, batches: tf.data.Dataset) -> float:
    """Of the next word's tag, given the reference's words so far and no style."""

    @tf.function(input_signature=[batches.element_spec], autograph=False)
    def right(batch: Batch) -> Mean:
        unstyled = {name: values for name, values in batch.items() if name != "styles"}
        return CrossEntropy()(model, unstyled, StepInfo(False, 0, tf.zeros([2], tf.int32)))["tag_accuracy"]

    total, count = np.sum([right(batch) for batch in batches], axis=0)
    return float(total / count)
