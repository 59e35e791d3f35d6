"""`vscap train`, from Python."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, TypeVar

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.data.mixing import MIN_EPOCH_STEPS, MIN_VALIDATION_IMAGES, Paths, Source
from keras_vscap.metrics.rewards import Bleu, CiderD, Grounded, Mix, Reward, Unstocked
from keras_vscap.models import FAMILIES, Captioner, load_keras_model
from keras_vscap.models.fitting import Fitting
from keras_vscap.models.word_by_word import WordByWordCaptioner
from keras_vscap.runtime import model_file
from keras_vscap.training.callbacks import CaptionScores, Logs, Progress, terminating_on_nan
from keras_vscap.training.distribution import Distribution, StopWithChief
from keras_vscap.training.memories import Memories
from keras_vscap.training.objectives import CrossEntropy, Objective
from keras_vscap.training.optimizer import FusedAdam, staircase, warm_up_and_decay
from keras_vscap.training.review import review
from keras_vscap.training.run_folder import (
    LAST,
    MONITOR,
    BestCheckpoint,
    RunFolder,
    best_of,
    is_stale,
    noise_margin,
    training_state,
)
from keras_vscap.training.self_critical import SelfCritical, draw_chances, drawn_by_references
from keras_vscap.utils.devices import name_devices
from keras_vscap.workflows.baselines import cider, nearest_captions
from keras_vscap.workflows.starting_point import Mixture, Start, new_model, trained_model
from keras_vscap.workflows.train_config import (
    CONFIGS,
    PRESETS,
    CrossEntropyConfig,
    FineTuningConfig,
    SelfCriticalConfig,
    TrainConfig,
)
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, as_path, is_local, local_copy, sole_writer
from tfrecords_tools.pipeline import Part

if TYPE_CHECKING:
    from keras_vscap.vision.networks import BackboneSource

logger = logging.getLogger(__name__)

NOT_CHECKED = (
    "Nothing was checked on photos. To check, caption 20 or more photos, and run `vscap prepare CAPTIONS --images DIR "
    "--out DATA --backbone %s`. Then give DATA to `vscap train` beside the sentences, or to `vscap evaluate`."
)

Choice = TypeVar("Choice")
BatchesOf = Callable[[int, tf.Tensor], tf.data.Dataset]


def train(
    data: Paths,
    out: PathLike,
    *,
    weights: Sequence[float] | None = None,
    model: str | None = None,
    objective: str = "xe",
    init: PathLike | None = None,
    preset: str | None = None,
    backbone: "BackboneSource | None" = None,
    overwrite: bool = False,
    strategy: tf.distribute.Strategy | None = None,
    **settings: object,
) -> Logs:
    """Trains a model into a folder, as `vscap train` does. The same call resumes a run.

    Args:
        data: A folder that `prepare` wrote, or a list of them to mix.
        out: The run's folder.
        weights: For each folder, how many times an epoch goes through it, as in `CaptionDataset`.
        model: The family: `"vs-lstm"` (the default), `"crur"`, `"vs-crur"` or `"hadamard"`.
        objective: `"xe"` for cross-entropy, or `"scst"` for self-critical training.
        init: A model to fine-tune or refine: a run folder, a `.keras` file or a shipped model's name.
        preset: `"paper"` gives the settings of the family's paper.
        backbone: The model's backbone, as in `load_model`. Only a run that reads photos needs it.
        overwrite: Whether another run at `out` may be replaced, once this one has finished.
        strategy: By default the run takes all visible GPUs, on all the machines that TF_CONFIG lists.
        **settings: Those of the run and the text and, unless it comes from `init`, of the model.

    Returns:
        The logs of the epoch that was kept, which is 0 if none beat `init`. `baselines` has the validation CIDEr of
        `init`, as `start`, and of the `nearest` training photo's caption.

    Example:
        ```python
        keras_vscap.train("data/mine", "runs/tuned", init="mobile", epochs=3)
        ```
    """
    config_type = (
        FineTuningConfig if init is not None and objective == "xe" else _choose(CONFIGS, objective, "objective")
    )
    family = _choose(FAMILIES, model or "vs-lstm", "model")
    if init is None and objective == "scst":
        raise InputError("SCST refines a trained model. Give it one with --init.")
    source = None if init is None else model_file.locate(init)
    if source and as_path(out).resolve() in source.resolve().parents[:2]:
        raise InputError("The run would replace the model that it starts from. Choose another --out.")
    source = source and local_copy(source)
    class_name = model_file.read_config(source)[0] if source else family.__name__
    if model and class_name != family.__name__:
        raise InputError(f"{init} is not a {model} model. Leave --model out with --init.")
    presets = _choose(PRESETS, preset, "preset").get(class_name) if preset else {}
    if presets is None:
        raise InputError(f"Only vs-lstm and crur have a {preset} preset. Leave --preset out.")
    config = config_type.among(presets | settings)

    distribution, folder = Distribution(strategy), RunFolder(as_path(out))
    keras.utils.set_random_seed(config.seed + 1)  # under a global seed of 0, tf.data takes no tensor seeds
    start = (
        trained_model(source, Mixture(data, weights), config, presets, settings, backbone)
        if source
        else new_model(family, Mixture(data, weights), config, presets, settings)
    )
    start, config = start._replace(backbone=backbone), start.config
    shown = {} if init is None else {"start": _name_to_find_again(init)}
    names = {"model": type(start.model).__name__, "objective": objective, "data": _fingerprint(start.data)}
    identity = names | start.origin | asdict(start.model.settings) | asdict(config)
    with distribution.together(), sole_writer(folder.path) if distribution.is_chief else nullcontext():
        distribution.check_agreement(identity | {"words and labels": start.model.schema.fingerprint})
        claimed = folder.claim(identity, overwrite) if distribution.is_chief else folder
        if distribution.ask_chief(lambda: claimed.summary) is None:
            _run(start, config, claimed, distribution, shown)
        else:
            logger.info("This run has finished already.")
        return distribution.ask_chief(lambda: folder.summary or {})


def _name_to_find_again(model: PathLike) -> str:
    path = model_file.locate(model)
    return str(model) if path in model_file.SHIPPED.values() or not is_local(path) else str(path.absolute())


def _run(start: Start, config: TrainConfig, folder: RunFolder, distribution: Distribution, shown: Logs) -> None:
    """Only the chief touches the folder, so the workers need not share a disk."""
    model, data = start.model, start.data
    name_devices()
    memories = model.remembered() if distribution.is_chief else None
    if start.backbone:
        model.image_encoder(start.backbone)
    logger.info(
        "%s with %s weights and %d words, on %s.",
        *(type(model).__name__, f"{model.count_params():,}", len(model.schema.vocabulary.ids), _sizes(data)),
    )
    if distribution.is_chief and start.is_new and not folder.can_resume:
        model.adapt(data, config.bfloat16)
    model, fed = distribution.mirror(model), data if config.tune_backbone == "none" else data.with_photos()
    if start.backbone and model is not start.model:
        model.image_encoder(start.backbone)
    batches_of, steps = _epoch(fed, config, distribution)
    objective = _objective(model, data, config, steps)
    with distribution.strategy.scope():
        if fed.reads_photos:
            _tune_backbone(model, config)
        optimizer = _optimizer(model, config, steps)
        model.compile(optimizer, objective, backbone_lr_scale=config.backbone_lr_scale, bfloat16=config.bfloat16)
        model.optimizer.build(model.trainable_weights)

    history = distribution.ask_chief(lambda: folder.restore(model) if folder.can_resume else [])
    distribution.copy_from_chief(training_state(model))
    first = history[-1]["epoch"] if history else 0
    if history:
        logger.info("Resuming after epoch %d.", first)
    margin = noise_margin(data.count("val")) if config.keep == "best" else LAST
    duties = _chiefs_duties(model, start, config, folder, history, margin) if distribution.is_chief else []
    if first < config.epochs and not is_stale(history, config.patience, margin):
        with terminating_on_nan() as terminate_on_nan:
            Fitting.fit(  # without the model's own check for forgetting, which is due for the epoch that is kept
                model,
                _feed(batches_of, steps, config, first, distribution),
                steps_per_epoch=steps,
                initial_epoch=first,
                epochs=config.epochs,
                callbacks=[terminate_on_nan, *duties, StopWithChief(distribution)],
                shuffle=False,
                verbose=0,
            )
    if distribution.is_chief:
        if best_of(history, margin)["epoch"]:  # else it is the start, which has learnt nothing from these pictures
            _finish_model(start, folder, memories)
        if not data.grid_share:
            logger.warning(NOT_CHECKED, model.schema.encoder.backbone)
        folder.finish(history, margin, baselines=_baselines(start, history), **shown)


def _finish_model(start: Start, folder: RunFolder, memories: Memories | None) -> None:
    best = load_keras_model(local_copy(folder.model))
    best.rehearsal = start.model.rehearsal
    if start.backbone:
        best.image_encoder(start.backbone)
    review(best, start.data)
    if memories and memories.are_forgotten_by(best):
        logger.info("The model has forgotten what its start knew, so it is unsure of pictures unlike yours.")
        best.calibration = best.calibration.forgotten()
    best.calibrate(start.data)
    best.save_for_use(folder.model)


def _baselines(start: Start, history: list[Logs]) -> dict[str, float | None]:
    if MONITOR not in history[-1]:
        return {}
    data, seen = start.data, start.data.seen_by(start.model, "val")
    references = {image: texts for image, texts in data.references("val").items() if image not in seen}
    scores = {"start": history[0][MONITOR]} if history[0]["epoch"] == 0 else {}
    if nearest := nearest_captions(data.manifest, "val"):
        scores["nearest"] = cider(nearest, references)
    return {name: score for name, score in scores.items() if score is not None}


def _fingerprint(data: CaptionDataset) -> str:
    return " ".join(f"{source.manifest.digest}*{source.weight:g}".removesuffix("*1") for source in data.sources)


def _sizes(data: CaptionDataset) -> str:
    def size(source: Source) -> str:
        weight = f" (weight {source.weight:.3g})" if len(data.sources) > 1 or source.weight != 1 else ""
        return f"{source.manifest.count('train')} {'sentences' if source.manifest.is_text else 'photos'}{weight}"

    return " and ".join(map(size, data.sources))


def _tune_backbone(model: Captioner, config: TrainConfig) -> None:
    model.backbone.trainable = config.tune_backbone == "all"
    if config.tune_backbone == "last":
        model.backbone.unfreeze(config.backbone_blocks)
    elif config.tune_backbone == "lora":
        model.backbone.enable_lora(config.lora_rank)
    if count := sum(math.prod(weight.shape) for weight in model.tuned_variables()):
        logger.info("Training %s of the backbone's weights, on the photos.", f"{count:,}")
    else:
        logger.info("The backbone has changed, so each step reads photos. `vscap prepare --backbone MODEL` is faster.")


def _chiefs_duties(
    model: Captioner, start: Start, config: TrainConfig, folder: RunFolder, history: list[Logs], margin: float
) -> list[keras.callbacks.Callback]:
    checkpoint = BestCheckpoint(folder, history, config.patience, margin)
    if seen := len(start.data.seen_by(model, "val")):
        logger.warning("The model has trained on %d of the validation photos, which are left out.", seen)
    scores = [CaptionScores(start.data)] if start.data.count("val") - seen >= MIN_VALIDATION_IMAGES else []
    if not history and not scores and start.data.grid_share:
        logger.info("With under %d validation photos, the last epoch is kept.", MIN_VALIDATION_IMAGES)
    elif not history and scores and not start.is_new:  # so that it never ends worse than it began
        checkpoint.keep(model, {"epoch": 0} | scores[0].measure(start.trained), start.trained)
    board = [keras.callbacks.TensorBoard(folder.logs, write_graph=False)] if config.tensorboard else []
    return [*scores, Progress(history[-1]["epoch"] if history else 0), *board, checkpoint]


def _epoch(data: CaptionDataset, config: TrainConfig, distribution: Distribution) -> tuple[BatchesOf, int]:
    """A worker's endless batches under a seed, and the steps of an epoch."""
    size = math.ceil(min(config.batch_size, data.count("train")) / distribution.replicas)
    if distribution.replicas > 1:
        logger.info("Each step gives %d photos to each of %d devices.", size, distribution.replicas)

    def all_photos(worker: int, seed: tf.Tensor) -> tf.data.Dataset:
        return data.batches("train", size, seed=seed, part=Part(worker, distribution.workers)).repeat()

    steps = data.steps(config.batch_size)
    if not isinstance(config, SelfCriticalConfig):
        return all_photos, steps
    counts = [count for source in data.sources for count in source.caption_counts]
    chances = draw_chances(counts) if config.by_references else np.ones(1, np.float32)
    if chances.take(counts, mode="clip").min() == 1 and data.grid_share == 1:
        return all_photos, steps
    # Sentences are batched anew too, since each gets as many samples as a photo.
    drawn = sum(source.weight * chances.take(source.caption_counts, mode="clip").sum() for source in data.sources)
    steps = max(MIN_EPOCH_STEPS, math.ceil(drawn / config.batch_size))
    return lambda worker, seed: drawn_by_references(all_photos(worker, seed), chances, size, seed), steps


def _feed(
    batches_of: BatchesOf, steps: int, config: TrainConfig, first_epoch: int, distribution: Distribution
) -> tf.data.Dataset | tf.distribute.DistributedDataset:
    def of_worker(worker: int) -> tf.data.Dataset:
        @tf.autograph.experimental.do_not_convert
        def of_epoch(epoch: tf.Tensor) -> tf.data.Dataset:
            # Each epoch has a seed of its own, so a resumed run sees what an unbroken one would.
            seed = config.seed * config.epochs + epoch + 1
            return batches_of(worker, seed).take(steps * distribution.own_replicas)

        return tf.data.Dataset.range(first_epoch, config.epochs).flat_map(of_epoch)

    return distribution.feed(of_worker)


def _optimizer(model: Captioner, config: TrainConfig, steps: int) -> FusedAdam:
    return FusedAdam(
        warm_up_and_decay(config.learning_rate, steps * config.epochs),
        global_clipnorm=config.clip_norm or None,
        dynamic_loss_scale=model.compute_dtype == "float16",
    )


def _objective(model: Captioner, data: CaptionDataset, config: TrainConfig, steps: int) -> Objective:
    if isinstance(config, SelfCriticalConfig):
        if not isinstance(model, WordByWordCaptioner):
            raise InputError(f"SCST needs a model that writes word by word, which {type(model).__name__} is not.")
        parts: list[tuple[float, Reward]] = [(config.bleu_weight, Bleu())] if config.bleu_weight else []
        if config.cider_weight:
            parts.append((config.cider_weight, CiderD(data.reference_ids())))
        if config.object_weight:
            parts.append((config.object_weight, Grounded(model.schema.vocabulary.ids)))
        if config.stock_weight:
            parts.append((config.stock_weight, Unstocked(model.schema.vocabulary.ids)))
        shared = {field.name for field in fields(SelfCritical)} & set(config.field_names())
        return SelfCritical(Mix(parts), **{name: getattr(config, name) for name in shared})
    assert isinstance(config, CrossEntropyConfig)
    if not isinstance(model, WordByWordCaptioner):
        return model.default_objective()
    sampling = staircase(config.sampling_rise, config.sampling_every * steps, config.sampling_limit)
    return CrossEntropy(
        config.label_smoothing, sampling if config.sampling_limit else 0.0, hint_share=config.hint_share
    )


def _choose(options: Mapping[str, Choice], name: str, what: str) -> Choice:
    if name not in options:
        raise InputError(f"There is no {what} {name!r}. There are: {', '.join(options)}.")
    return options[name]
