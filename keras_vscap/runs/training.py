"""`vscap train`, from Python."""

import hashlib
import logging
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_vscap import model_file
from keras_vscap.dataset import CaptionDataset
from keras_vscap.metrics.rewards import Bleu, CiderD, Mix, Reward
from keras_vscap.models import FAMILIES, Captioner, load_keras_model
from keras_vscap.models.word_by_word import WordByWordCaptioner
from keras_vscap.runs.folder import Keeper, RunFolder, is_stale
from keras_vscap.runs.recipe import PRESETS, RECIPES, CrossEntropyRecipe, Recipe, SelfCriticalRecipe
from keras_vscap.settings import check_names
from keras_vscap.text import FIRST_WORD
from keras_vscap.text.vocabulary import TextSettings
from keras_vscap.training.callbacks import CaptionScores, FailOnNaN, Logs, Progress, warn_of_collapse
from keras_vscap.training.objectives import CrossEntropy, Objective
from keras_vscap.training.optimizer import FusedAdam, staircase, warm_up_and_decay
from keras_vscap.training.self_critical import SelfCritical
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, sole_writer

logger = logging.getLogger(__name__)

MIN_VALIDATION_IMAGES = 20  # with fewer, the best epoch is a matter of luck


def train(
    data: PathLike,
    out: PathLike,
    *,
    model: str | None = None,
    objective: str = "xe",
    init: PathLike | None = None,
    preset: str | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Logs:
    """Trains a model into the folder `out` and returns its best epoch's logs. The same call resumes a run.

    `settings` are those of the recipe and, unless the model comes from `init`, of the model and the text.
    """
    recipe_type = _choose(RECIPES, objective, "objective")
    values = (_choose(PRESETS, preset, "preset") if preset else {}) | settings
    recipe = recipe_type.among(values)
    keras.utils.set_random_seed(recipe.seed + 1)  # under a global seed of 0, tf.data takes no tensor seeds
    if init is None:
        if objective == "scst":
            raise InputError("SCST refines a trained model. Give it one with --init.")
        family = _choose(FAMILIES, model or "vs-lstm", "model")
        check_names(settings, recipe_type.names() + family.Settings.names() + TextSettings.names())
        model_settings, text_settings = (asdict(family.Settings.among(values)), asdict(TextSettings.among(values)))
        dataset = CaptionDataset(data, **text_settings)
        captioner = family(family.schema_of(dataset), dtype=recipe.precision, **model_settings)
        origin = text_settings
    else:
        check_names(settings, recipe_type.names())
        source = model_file.locate(init)
        if source.resolve().parent == Path(out).resolve():
            raise InputError("The run would replace the model that it starts from. Choose another --out.")
        captioner = load_keras_model(source, dtype=recipe.precision)
        if model is not None and type(captioner) is not _choose(FAMILIES, model, "model"):
            raise InputError(f"{init} is not a {model} model. Leave --model out with --init.")
        dataset = CaptionDataset(data, schema=captioner.schema)
        _check_coverage(dataset)
        origin = {"init": hashlib.sha256(source.read_bytes()).hexdigest()[:16]}

    folder = RunFolder(Path(out))
    identity = {"model": type(captioner).__name__, "objective": objective, "data": dataset.manifest.digest}
    with sole_writer(folder.path):
        folder.claim(identity | origin | asdict(captioner.settings) | asdict(recipe), overwrite)
        if folder.summary is None:
            _run(captioner, dataset, recipe, folder, is_new=init is None)
        else:
            logger.info("This run has finished already.")
        return folder.summary or {}


def _check_coverage(data: CaptionDataset) -> None:
    """A starting model keeps its vocabulary, and can never write a word outside it."""
    vocabulary = data.schema.vocabulary
    ids = vocabulary.encode(data.captions("train")[:10_000]).values.numpy()
    unknown = (ids >= len(vocabulary)).sum() / max(1, (ids >= FIRST_WORD).sum())
    problem = f"The starting model does not know {unknown:.0%} of the training captions' words, and cannot learn them."
    if unknown > 0.5:
        raise InputError(f"{problem} Train without --init.")
    if unknown > 0.05:
        logger.warning(problem)


def _run(model: Captioner, data: CaptionDataset, recipe: Recipe, folder: RunFolder, *, is_new: bool) -> None:
    logger.info(
        "%s with %s weights and %d words, on %d photos.",
        *(type(model).__name__, f"{model.count_params():,}", len(model.schema.vocabulary.words), data.count("train")),
    )
    if is_new and not folder.can_resume:
        model.adapt(data)
    steps = len(data.batches("train", recipe.batch_size))
    rate = warm_up_and_decay(recipe.learning_rate, steps * recipe.epochs)
    model.compile(FusedAdam(rate, global_clipnorm=recipe.clip_norm or None), _objective(model, data, recipe, steps))
    model.optimizer.build(model.trainable_weights)

    history = folder.restore(model) if folder.can_resume else []
    keeper = Keeper(folder, history, recipe.patience)
    scores = [CaptionScores(data)] if data.count("val") >= MIN_VALIDATION_IMAGES else []
    if history:
        logger.info("Resuming after epoch %d.", history[-1]["epoch"])
    elif not scores:
        logger.info("With under %d validation photos, the last epoch is kept.", MIN_VALIDATION_IMAGES)
    elif not is_new:  # so that the run never ends with a model worse than its first
        keeper.keep(model, {"epoch": 0} | scores[0].measure(model))

    first = history[-1]["epoch"] if history else 0
    if first < recipe.epochs and not is_stale(history, recipe.patience):
        # Each epoch has a seed of its own, so a resumed run sees what an unbroken one would.
        batches = tf.data.Dataset.range(first, recipe.epochs).flat_map(
            lambda epoch: data.batches("train", recipe.batch_size, seed=recipe.seed * recipe.epochs + epoch + 1)
        )
        board = [keras.callbacks.TensorBoard(folder.logs, write_graph=False)] if recipe.tensorboard else []
        model.fit(
            batches,
            steps_per_epoch=steps,
            initial_epoch=first,
            epochs=recipe.epochs,
            callbacks=[FailOnNaN(), *scores, Progress(first), *board, keeper],
            shuffle=False,
            verbose=0,
        )
    warn_of_collapse(model, data)
    folder.finish(history)


def _objective(model: Captioner, data: CaptionDataset, recipe: Recipe, steps: int) -> Objective:
    if isinstance(recipe, SelfCriticalRecipe):
        if not isinstance(model, WordByWordCaptioner):
            raise InputError(f"SCST needs a model that writes word by word, which {type(model).__name__} is not.")
        parts: list[tuple[float, Reward]] = [(recipe.bleu_weight, Bleu())] if recipe.bleu_weight else []
        if recipe.cider_weight:
            parts.append((recipe.cider_weight, CiderD(data.reference_ids())))
        shared = {field.name for field in fields(SelfCritical)} & set(recipe.names())
        return SelfCritical(Mix(parts), **{name: getattr(recipe, name) for name in shared})
    assert isinstance(recipe, CrossEntropyRecipe)
    if not isinstance(model, WordByWordCaptioner):
        return model.default_objective()
    sampling = staircase(recipe.sampling_rise, recipe.sampling_every * steps, recipe.sampling_limit)
    return CrossEntropy(recipe.label_smoothing, sampling if recipe.sampling_limit else 0.0)


def _choose(options: dict[str, Any], name: str, what: str) -> Any:
    if name not in options:
        raise InputError(f"There is no {what} {name!r}. There are: {', '.join(options)}.")
    return options[name]
