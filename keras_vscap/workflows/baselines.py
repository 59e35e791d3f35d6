"""What a model's score has to beat: the model that it started from, and the nearest training photo's caption."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from keras_vscap.metrics import Scorer
from keras_vscap.runtime import model_file
from keras_vscap.vision.weights import checksum_of
from keras_vscap.workflows.loading import load_model
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import local_copy
from tfrecords_tools.manifest import Manifest

logger = logging.getLogger(__name__)

LABELS = {"start": "the start model", "nearest": "the nearest training photo's caption"}
MOST_PHOTOS, AT_ONCE = 10_000, 250  # of the training split, which are searched


def baselines(
    model_path: Path | None,
    manifest: Manifest,
    split: str,
    references: Mapping[str, Sequence[str]],
    backbone: str | None = None,
) -> dict[str, float]:
    """The CIDEr of those that can be had, on the photos of `references`."""
    rivals = {"nearest": nearest_captions(manifest, split)}
    if model_path and (start := _start_of(model_path)):
        try:
            rivals = {"start": load_model(start, backbone=backbone).caption_split(manifest, split)} | rivals
        except InputError as error:
            logger.warning("The start model is not scored. %s", error)
    scores = {name: cider(captions, references) for name, captions in rivals.items() if captions}
    return {name: score for name, score in scores.items() if score is not None}


def cider(captions: Mapping[str, str], references: Mapping[str, Sequence[str]]) -> float | None:
    return Scorer(references).score({image: captions[image] for image in references}).scores["CIDEr"]


def nearest_captions(manifest: Manifest, split: str) -> dict[str, str]:
    """For each held-out photo, the first caption of the training photo whose centred vector has the highest cosine."""
    if split == "train" or not manifest.count("train"):
        return {}
    training, held_out = _vectors(manifest, "train", MOST_PHOTOS), _vectors(manifest, split, manifest.count(split))
    mean = training.mean(axis=0)
    training = (training - mean) / np.maximum(np.linalg.norm(training - mean, axis=1, keepdims=True), 1e-9)
    nearest = [np.argmax(training @ (vector - mean)) for vector in held_out]
    captions = [entry.captions[0] for entry, _ in zip(manifest.entries("train"), training, strict=False)]
    return {entry.image: captions[row] for entry, row in zip(manifest.entries(split), nearest, strict=True)}


def described(scores: Mapping[str, float]) -> str:
    return " and ".join(f"{score:.1f} for {LABELS[name]}" for name, score in scores.items())


def _vectors(manifest: Manifest, split: str, most: int) -> np.ndarray:
    from tfrecords_tools.pipeline import read_batches  # loads TensorFlow

    batches = read_batches(manifest, split, AT_ONCE, dict).take(-(-most // AT_ONCE))
    return np.concatenate([batch["regions"][:, 0] for batch in batches])


def _start_of(model_path: Path) -> Path | None:
    """The model that a run was given with `--init`, if it is still where it was, and unchanged."""
    summary, settings = (model_path.with_name(name) for name in ("summary.json", model_file.RUN_SETTINGS))
    if model_path.name != model_file.RUN_MODEL or not summary.exists() or not settings.exists():
        return None
    if (name := json.loads(summary.read_bytes()).get("start")) is None:
        return None
    try:
        start = local_copy(model_file.locate(name))
    except InputError:
        start = None
    if start and start.is_file() and checksum_of(start).startswith(json.loads(settings.read_bytes())["init"]):
        return start
    logger.warning("The start model is not scored, since %s has changed or is gone.", name)
    return None
