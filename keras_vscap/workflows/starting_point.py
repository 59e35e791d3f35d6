"""The model and data that a run starts with."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from keras_vscap.data.dataset import BATCH_SIZE, CaptionDataset
from keras_vscap.data.mixing import Paths
from keras_vscap.models import Captioner, load_keras_model
from keras_vscap.models.extending import PASSES, extend
from keras_vscap.models.word_by_word import WordByWordCaptioner
from keras_vscap.text import FIRST_WORD
from keras_vscap.text.vocabulary import TextSettings
from keras_vscap.text.word_vectors import start_from_word_vectors
from keras_vscap.utils.settings import check_names
from keras_vscap.workflows.train_config import FineTuningConfig, TrainConfig
from tfrecords_tools.errors import InputError

if TYPE_CHECKING:
    from keras_vscap.vision.networks import BackboneSource

logger = logging.getLogger(__name__)


class Start(NamedTuple):
    model: Captioner
    data: CaptionDataset
    config: TrainConfig
    origin: dict[str, object]  # what decides them, beyond the model's settings and the data set
    trained: Captioner | None = None  # the model of `--init`, as it came
    backbone: "BackboneSource | None" = None

    @property
    def is_new(self) -> bool:
        return self.trained is None


class Mixture(NamedTuple):
    paths: Paths
    weights: Sequence[float] | None = None


def new_model(family: type[Captioner], mix: Mixture, config: TrainConfig, preset: dict, settings: dict) -> Start:
    check_names(
        settings, config.field_names() + family.Settings.field_names() + TextSettings.field_names() + ["word_vectors"]
    )
    text = asdict(TextSettings.among(preset | settings))
    data = CaptionDataset(mix.paths, weights=mix.weights, **text)
    own = family.Settings.among(family.Settings.suited_to(data) | preset | settings)
    model = family(family.schema_of(data, own), dtype=config.dtype, **asdict(own))
    if vectors := settings.get("word_vectors"):
        if not isinstance(model, WordByWordCaptioner):
            raise InputError(f"A {family.__name__} has no embedding to start from word_vectors.")
        start_from_word_vectors(model.embedding, model.schema.vocabulary, vectors)
    return Start(model, data, config, text | {"word_vectors": vectors and str(vectors)})


def trained_model(
    source: Path,
    mix: Mixture,
    config: TrainConfig,
    preset: dict,
    settings: dict,
    backbone: "BackboneSource | None" = None,
) -> Start:
    """Only cross-entropy adds words: SCST learns from what the model writes, and a TPR has a fixed size."""
    model = load_keras_model(source, dtype=config.dtype)
    if backbone:
        model.image_encoder(backbone)
    origin: dict[str, object] = {"init": hashlib.sha256(source.read_bytes()).hexdigest()[:16]}
    if isinstance(config, FineTuningConfig) and isinstance(model, WordByWordCaptioner):
        check_names(settings, config.field_names() + TextSettings.field_names())
        text = {name: settings[name] for name in TextSettings.field_names() if name in settings}
        grown, data = extend(model, mix.paths, weights=mix.weights, rehearse=config.rehearse, backbone=backbone, **text)
        config = config.among({"epochs": _epochs(data)} | preset | settings)
        checked = asdict(TextSettings.of(text))
        return Start(grown, data, config, origin | {name: checked[name] for name in text}, model)
    check_names(settings, config.field_names())
    data = CaptionDataset.for_schema(mix.paths, model.schema, weights=mix.weights)
    model.seen_photos = model.seen_photos.including(data.training_photos())
    can_grow = isinstance(model, WordByWordCaptioner)
    _check_coverage(data, "Fine-tune it with --objective xe first." if can_grow else "Train without --init.")
    return Start(model, data, config, origin, model)


def _epochs(data: CaptionDataset) -> int:
    """Enough for `PASSES` passes through the data, and at least two. A small set's epoch has several passes."""
    passes_in_an_epoch = data.steps() * BATCH_SIZE / data.count("train")
    return max(2, min(PASSES, round(PASSES / passes_in_an_epoch)))


def _check_coverage(data: CaptionDataset, advice: str) -> None:
    """A model that keeps its vocabulary would have to spell out each new word, which it has not learnt to do."""
    vocabulary = data.schema.vocabulary
    ids = vocabulary.word_ids(vocabulary.encode(data.captions("train")[:10_000]).to_tensor().numpy())
    unknown = (ids >= len(vocabulary)).sum() / max(1, (ids >= FIRST_WORD).sum())
    problem = f"The starting model does not know {unknown:.0%} of the training captions' words, and cannot learn them."
    if unknown > 0.5:
        raise InputError(f"{problem} {advice}")
    if unknown > 0.05:
        logger.warning("%s %s", problem, advice)
