"""`vscap train`, from Python."""

import logging
import math
from contextlib import nullcontext
from dataclasses import asdict, fields
from typing import Any

import keras
import tensorflow as tf

from keras_vscap import model_file
from keras_vscap.dataset import CaptionDataset
from keras_vscap.metrics.rewards import Bleu, CiderD, Mix, Reward
from keras_vscap.models import FAMILIES, Captioner
from keras_vscap.models.word_by_word import WordByWordCaptioner
from keras_vscap.runs.folder import Keeper, RunFolder, is_stale, training_state
from keras_vscap.runs.recipe import PRESETS, RECIPES, CrossEntropyRecipe, FineTuningRecipe, Recipe, SelfCriticalRecipe
from keras_vscap.runs.start import Start, new_model, trained_model
from keras_vscap.training.callbacks import CaptionScores, FailOnNaN, Logs, Progress, warn_of_collapse
from keras_vscap.training.objectives import CrossEntropy, Objective
from keras_vscap.training.optimizer import FusedAdam, WarmUpAndDecay, staircase
from keras_vscap.training.self_critical import SelfCritical
from keras_vscap.training.team import StopWithChief, Team
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, as_path, local_copy, sole_writer
from tfrecords_tools.pipeline import Part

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
    strategy: tf.distribute.Strategy | None = None,
    **settings: Any,
) -> Logs:
    """Trains a model into the folder `out` and returns its best epoch's logs. The same call resumes a run.

    `settings` are those of the recipe and the text and, unless the model comes from `init`, of the model.
    Without a `strategy`, the run takes all visible GPUs, on all the machines that TF_CONFIG lists.
    """
    recipe_type = (
        FineTuningRecipe if init is not None and objective == "xe" else _choose(RECIPES, objective, "objective")
    )
    presets = _choose(PRESETS, preset, "preset") if preset else {}
    recipe, family = recipe_type.among(presets | settings), _choose(FAMILIES, model or "vs-lstm", "model")
    if init is None and objective == "scst":
        raise InputError("SCST refines a trained model. Give it one with --init.")
    source = None if init is None else model_file.locate(init)
    if source and source.resolve().parent == as_path(out).resolve():
        raise InputError("The run would replace the model that it starts from. Choose another --out.")
    source = source and local_copy(source)
    if source and model and model_file.read_config(source)[0] != family.__name__:
        raise InputError(f"{init} is not a {model} model. Leave --model out with --init.")

    team, folder = Team(strategy), RunFolder(as_path(out))
    keras.utils.set_random_seed(recipe.seed + 1)  # under a global seed of 0, tf.data takes no tensor seeds
    start = (
        trained_model(source, data, recipe, settings) if source else new_model(family, data, recipe, presets, settings)
    )
    identity = {"model": type(start.model).__name__, "objective": objective, "data": start.data.manifest.digest}
    identity |= start.origin | asdict(start.model.settings) | asdict(recipe)
    with team.together(), sole_writer(folder.path) if team.is_chief else nullcontext():
        team.check_agreement(identity | {"words and labels": start.model.schema.fingerprint})
        if team.is_chief:
            folder.claim(identity, overwrite)
        if team.ask_chief(lambda: folder.summary) is None:
            _run(start, recipe, folder, team)
        else:
            logger.info("This run has finished already.")
        return team.ask_chief(lambda: folder.summary or {})


def _run(start: Start, recipe: Recipe, folder: RunFolder, team: Team) -> None:
    """Only the chief touches the folder, so the workers need not share a disk."""
    model, data = start.model, start.data
    logger.info(
        "%s with %s weights and %d words, on %d photos.",
        *(type(model).__name__, f"{model.count_params():,}", len(model.schema.vocabulary.words), data.count("train")),
    )
    if team.is_chief and start.is_new and not folder.can_resume:
        model.adapt(data)
    model, steps = team.mirror(model), data.steps(recipe.batch_size)
    objective = _objective(model, data, recipe, steps)
    with team.strategy.scope():
        model.compile(_optimizer(model, recipe, steps), objective)
        model.optimizer.build(model.trainable_weights)

    history = team.ask_chief(lambda: folder.restore(model) if folder.can_resume else [])
    team.copy_from_chief(training_state(model))
    first = history[-1]["epoch"] if history else 0
    if history:
        logger.info("Resuming after epoch %d.", first)
    duties = _chiefs_duties(model, start, recipe, folder, history) if team.is_chief else []
    if first < recipe.epochs and not is_stale(history, recipe.patience):
        model.fit(
            _batches(data, recipe, first, team),
            steps_per_epoch=steps,
            initial_epoch=first,
            epochs=recipe.epochs,
            callbacks=[FailOnNaN(), *duties, StopWithChief(team)],
            shuffle=False,
            verbose=0,
        )
    if team.is_chief:
        warn_of_collapse(model, data)
        folder.finish(history)


def _chiefs_duties(
    model: Captioner, start: Start, recipe: Recipe, folder: RunFolder, history: list[Logs]
) -> list[keras.callbacks.Callback]:
    keeper = Keeper(folder, history, recipe.patience)
    scores = [CaptionScores(start.data)] if start.data.count("val") >= MIN_VALIDATION_IMAGES else []
    if not history and not scores:
        logger.info("With under %d validation photos, the last epoch is kept.", MIN_VALIDATION_IMAGES)
    elif not history and not start.is_new:  # so that the run never ends with a model worse than its first
        keeper.keep(model, {"epoch": 0} | scores[0].measure(model))
    board = [keras.callbacks.TensorBoard(folder.logs, write_graph=False)] if recipe.tensorboard else []
    return [*scores, Progress(history[-1]["epoch"] if history else 0), *board, keeper]


def _batches(data: CaptionDataset, recipe: Recipe, first_epoch: int, team: Team) -> Any:
    size = math.ceil(min(recipe.batch_size, data.count("train")) / team.replicas)
    if team.replicas > 1:
        logger.info("Each step gives %d photos to each of %d devices.", size, team.replicas)

    def of_worker(worker: int) -> tf.data.Dataset:
        def of_epoch(epoch: tf.Tensor) -> tf.data.Dataset:
            # Each epoch has a seed of its own, so a resumed run sees what an unbroken one would.
            seed = recipe.seed * recipe.epochs + epoch + 1
            batches = data.batches("train", size, seed=seed, part=Part(worker, team.workers))
            # A replica that ran out of photos would leave the others waiting.
            return batches.repeat().take(data.steps(recipe.batch_size) * team.own_replicas)

        return tf.data.Dataset.range(first_epoch, recipe.epochs).flat_map(
            tf.autograph.experimental.do_not_convert(of_epoch)
        )

    return team.feed(of_worker)


def _optimizer(model: Captioner, recipe: Recipe, steps: int) -> FusedAdam:
    return FusedAdam(
        WarmUpAndDecay(recipe.learning_rate, steps * recipe.epochs),
        global_clipnorm=recipe.clip_norm or None,
        dynamic_loss_scale=model.compute_dtype == "float16",
    )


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
