"""Gives a trained captioner the words, attributes and styles of new data."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, TypeVar

import keras
import numpy as np
import tensorflow as tf
from scipy import sparse

from keras_vscap.data.dataset import BATCH_SIZE, CaptionDataset
from keras_vscap.data.mixing import Paths
from keras_vscap.data.schema import Schema
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.layers.attribute_detector import fit_detector
from keras_vscap.models.word_by_word import WordByWordCaptioner
from keras_vscap.text import FIRST_WORD
from keras_vscap.text.alignment import align
from keras_vscap.text.attributes import attribute_words
from keras_vscap.text.vocabulary import TextSettings, Vocabulary
from keras_vscap.text.word_counts import USUAL_MIN_COUNT, WordCounts, distinct
from keras_vscap.training.calibration import with_pictures_of
from keras_vscap.training.rehearsal import Rehearsal
from tfrecords_tools.pipeline import Batch

if TYPE_CHECKING:
    from keras_vscap.vision.networks import BackboneSource

logger = logging.getLogger(__name__)

Model = TypeVar("Model", bound=WordByWordCaptioner)

NEW_LANGUAGE_SHARE, NEW_LANGUAGE_WORDS = 2 / 3, 150  # of the running words, so many at least are new
FEW_CAPTIONS = 300  # fewer cannot teach a model to write, so it has to keep what it knows
PASSES = 8  # through the photos, for the detector as for the decoder
LEAST_DETECTOR_STEPS, REHEARSING_DETECTOR_STEPS = 30, 120
ALIGNED_PHOTOS, ALIGNED_CAPTIONS, ALIGNED_LENGTH = 2000, 5, 40  # at most; captions are for each photo
OWN_CAPTIONS = DecodingOptions(sample=True, n_best=4, temperature=0.7)
NOISE = 0.1  # against the spread of the old vectors


def extend(
    model: Model,
    path: Paths,
    *,
    weights: Sequence[float] | None = None,
    rehearse: bool | None = None,
    backbone: "BackboneSource | None" = None,
    **settings: object,
) -> tuple[Model, CaptionDataset]:
    """Makes a copy of a model that can learn a new data set, in any language.

    A new word starts as a blend of the words that the old model uses for the same photos.

    Args:
        model: The trained model, which is left as it is.
        path: A data set that was prepared with that model's backbone and regions, or a list of them.
        weights: Those of the data sets, as in `CaptionDataset`.
        rehearse: Whether the copy's `fit` also goes through what the model knows, so that it keeps it. By default it
            does for under 300 captions in the model's own language. Otherwise the copy is fitted to the new data alone.
        backbone: As in `load_model`.
        **settings: Fields of `TextSettings`.

    Returns:
        The copy, and the data set in its vocabulary.

    Example:
        ```python
        model, data = extend(load_model("mobile"), "data/mine")
        ```
    """
    data = CaptionDataset(path, weights=weights, **asdict(TextSettings.of(settings))).with_schema(model.schema)
    keeps_old = bool(rehearse) or not is_new_language(model.schema, data.word_counts)
    if rehearse is None:
        rehearse = keeps_old and len(data.captions("train")) < FEW_CAPTIONS
    vocabulary = _vocabulary(model.schema.vocabulary, data, keeps_old=keeps_old)
    fitted = _words_to_fit(model, vocabulary, data.word_counts, rehearse=rehearse)
    attributes = tuple(dict.fromkeys([*model.attribute_words, *fitted]))
    schema = replace(model.schema, vocabulary=vocabulary, attributes=attributes)
    if not keeps_old:
        schema = replace(schema, word_tags=(), names=())  # the names' grammar is English

    data = data.with_schema(schema)
    data.schema = data.labels("train").extend(schema, takes_styles=model.style_vectors is not None)
    hidden = max(model.settings.grid_dropout, model.Settings.suited_to(data)["grid_dropout"])
    grown = type(model)(data.schema, dtype=model.dtype_policy, **asdict(replace(model.settings, grid_dropout=hidden)))
    if backbone:
        grown.image_encoder(backbone)
    grown.seen_photos = model.seen_photos.including(data.training_photos())
    blends, is_old = _blends(model, data)
    _inherit(grown, model, data, blends, is_old, keeps_old=keeps_old)
    if rehearse:
        logger.info("The model also rehearses what it knows. To let it forget that, set rehearse=false.")
        grown.rehearsal = Rehearsal(model, vocabulary)
    if fitted:
        _blend_new_attributes(grown, model, blends)
        _fit_attributes(grown, fitted, model.encoded(data.batches("train")), data.count("train"))
    is_known = keeps_old and model.calibration.domains  # or the user's pictures would pass for those it learnt first
    grown.calibration = model.calibration if is_known else model.calibration.forgotten()
    grown.memories = model.remembered() if is_known else None  # the old model's, since a new detector changes much
    if grown.schema.names:  # names are held back on these pictures, in validation too
        grown.calibration = with_pictures_of(grown, data)
    logger.info(
        "The model gains %d words, %d attributes and %d styles.",
        len(vocabulary.ids.keys() - model.schema.vocabulary.ids.keys()),
        len(attributes) - len(model.attribute_words),
        len(data.schema.styles) - len(model.schema.styles),
    )
    return grown, data


def is_new_language(schema: Schema, counts: WordCounts) -> bool:
    """A few short captions of new things are mostly new words too, and are no reason to drop the old ones."""
    words = schema.vocabulary.ids.keys() | {word for name in schema.names for word in name.text.lower().split()}
    share = counts.share_outside(words)
    return share > NEW_LANGUAGE_SHARE and share * counts.counts.total() >= NEW_LANGUAGE_WORDS


def _vocabulary(old: Vocabulary, data: CaptionDataset, *, keeps_old: bool) -> Vocabulary:
    """Kept words keep their ids, and open a caption as the new captions would."""
    counts, captions, text = data.word_counts, data.captions("train"), data.settings
    theirs = counts.tokens(text.min_count, text.max_words)
    if not keeps_old:
        return Vocabulary.of(theirs, counts, captions, text)
    by_text = {token.text: token for token in theirs if token.is_word}
    kept = [by_text.get(token.text) or counts.token(token.text, is_whole=token.is_word) for token in old.tokens]
    # An attribute speaks only for its word's first token. If the captions say "Red", that must take the place of "red".
    usual = {token.key: token for token in reversed(counts.words(USUAL_MIN_COUNT)) if token.text in by_text}
    respelled = list(kept)
    for key in usual.keys() & old.ids.keys():
        first = old.ids[key] - FIRST_WORD
        other = kept.index(usual[key]) if usual[key] in kept else None
        respelled[first] = usual[key]
        if other is not None:
            respelled[other] = kept[first]
    vocabulary = Vocabulary.of(distinct([*respelled, *kept, *theirs]), counts, captions, text)
    return replace(vocabulary, max_length=text.max_length or max(old.max_length, vocabulary.max_length))


def _words_to_fit(
    model: WordByWordCaptioner, vocabulary: Vocabulary, counts: WordCounts, *, rehearse: bool
) -> tuple[str, ...]:
    """From a word's one or two photos, a detector learns only to know those again, unless it also sees many others."""
    used = tuple(word for word in counts.words(1 if rehearse else USUAL_MIN_COUNT) if word.key in vocabulary.ids)
    theirs = attribute_words(replace(vocabulary, tokens=used), model.settings.attributes)
    return tuple(word for word in theirs if not (rehearse and word in model.attribute_words))


def _blend_new_attributes(grown: WordByWordCaptioner, model: WordByWordCaptioner, blends: sparse.csr_array) -> None:
    """The detector has seen far more dogs than the user has photos of a "Hund"."""
    new_ids = [grown.schema.vocabulary.ids[word] for word in grown.attribute_words[model.attribute_count :]]
    for head in filter(None, (grown.detector.whole, grown.detector.evidence)):
        old = head.kernel.numpy()[:, : model.attribute_count]
        by_old_id = np.pad(old, [(0, 0), (1, 0)]).T[model.attribute_columns]
        head.kernel.assign(np.concatenate([old, (blends[new_ids] @ by_old_id).T], axis=1))


def _fit_attributes(grown: WordByWordCaptioner, words: Sequence[str], batches: tf.data.Dataset, photos: int) -> None:
    """Memories show what the new words are not. Without them, features are standardised anew, as in a new model."""
    steps = max(LEAST_DETECTOR_STEPS, PASSES * photos // BATCH_SIZE)
    if rehearsal := grown.rehearsal:
        steps, own = max(steps, REHEARSING_DETECTOR_STEPS), batches.repeat()
        signature = grown.schema.feature_signature | {"captions": tf.TensorSpec([None, None, None], tf.int32)}

        def in_turns() -> Iterator[Batch]:
            for number, batch in enumerate(own):
                for each in (batch, rehearsal.batch(tf.constant([number, 0]), 4 * BATCH_SIZE)):
                    yield {name: each[name] for name in signature}

        batches = tf.data.Dataset.from_generator(in_turns, output_signature=signature)
    fit_detector(
        grown.detector,
        words,
        grown.schema.vocabulary,
        batches,
        val=None,
        columns=list(map(grown.attribute_words.index, words)),
        steps=steps,
        keeps_statistics=rehearsal is not None,
    )


def _inherit(
    grown: WordByWordCaptioner,
    model: WordByWordCaptioner,
    data: CaptionDataset,
    blends: sparse.csr_array,
    is_old: np.ndarray,
    *,
    keeps_old: bool,
) -> None:
    """New rows are zero, so that new attributes change nothing until training finds a use for them."""
    token_axes = {id(grown.embedding.embeddings): 0, id(getattr(grown.to_words, "kernel", None)): 1}
    dropped = set() if grown.schema.names else set(map(id, model.name_variables()))
    inherited = [variable for variable in model.decoder_variables() if id(variable) not in dropped]
    for new, old in zip(grown.variables, inherited, strict=True):
        if (axis := token_axes.get(id(new))) is not None:
            new.assign(np.moveaxis(_blended(np.moveaxis(old.numpy(), axis, 0), blends, is_old), 0, axis))
        elif new is grown.to_words.bias:
            frequency = np.log((counts := 0.1 + data.token_counts()) / counts.sum()) + tf.reduce_logsumexp(old.value)
            new.assign(np.where(is_old & keeps_old, blends @ old.numpy(), frequency))
        else:
            new.assign(_padded(old, new, is_styles=new is grown.style_vectors))


def _padded(old: keras.Variable, new: keras.Variable, *, is_styles: bool) -> np.ndarray:
    """A new style starts halfway from no style to a random one."""
    values = (new.numpy() + old.numpy()[0]) / 2**0.5 if is_styles else np.zeros(new.shape, old.dtype)
    values[tuple(map(slice, old.shape))] = old.numpy()
    return values


def _blended(vectors: np.ndarray, blends: sparse.csr_array, is_old: np.ndarray) -> np.ndarray:
    """Noise tells apart the new words that came with the same photos."""
    mixed = blends @ vectors
    noise = keras.random.normal(mixed.shape, stddev=NOISE * vectors.std()).numpy()
    return mixed + noise * ~is_old[:, None]


def _blends(model: WordByWordCaptioner, data: CaptionDataset) -> tuple[sparse.csr_array, np.ndarray]:
    """Each new token's shares of the old ones, [new ids, old ids], and whether it is an old one itself."""
    old, new = model.schema.vocabulary, data.schema.vocabulary
    old_ids = {token.text: number for number, token in enumerate(old.tokens, FIRST_WORD)}
    same = [old_ids.get(token.text) or (old.ids.get(token.key, -1) if token.is_word else -1) for token in new.tokens]
    sources = np.array([*range(FIRST_WORD), *same])
    is_old, shape = sources >= 0, (len(new), len(old))
    blends = sparse.csr_array((np.ones(is_old.sum()), (np.flatnonzero(is_old), sources[is_old])), shape)
    if is_old.all():
        return blends, is_old
    aligned = align(*_caption_pairs(model, data), shape)
    weights = ~is_old / np.maximum(aligned.sum(axis=1), 1e-9)
    return blends + sparse.diags_array(weights) @ aligned, is_old


def _caption_pairs(model: WordByWordCaptioner, data: CaptionDataset) -> tuple[np.ndarray, np.ndarray]:
    """Each of the user's captions, beside each of a few that the model writes for the same photo."""
    signature = [model.schema.feature_signature, tf.TensorSpec([2], tf.int32)]
    write = tf.function(lambda features, seed: model.search(features, OWN_CAPTIONS, seed), signature, autograph=False)
    theirs, ours = [], []
    for number, batch in enumerate(model.encoded(data.features("train", batch_size=100)).take(ALIGNED_PHOTOS // 100)):
        captions = batch["captions"][:, :ALIGNED_CAPTIONS]
        ids = data.schema.vocabulary.encode(captions.values)[:, :ALIGNED_LENGTH].to_tensor(
            shape=[None, ALIGNED_LENGTH + 1]
        )
        written = write({name: batch[name] for name in signature[0]}, [number, 0])["tokens"]
        theirs.append(np.repeat(ids, OWN_CAPTIONS.n_best, axis=0))
        ours.append(np.concatenate(written.numpy()[captions.value_rowids(), :, :ALIGNED_LENGTH]))
    return np.concatenate(theirs), np.concatenate(ours)
