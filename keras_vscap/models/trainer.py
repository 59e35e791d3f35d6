"""How `model.fit` runs an objective, on stored features or on photos."""

import warnings
from contextlib import nullcontext
from typing import NoReturn

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.cells.matmuls import bfloat16_matmuls
from keras_vscap.data.pairs import as_groups
from keras_vscap.training.objectives import Mean, Objective, StepInfo
from tfrecords_tools.errors import InputError
from tfrecords_tools.pipeline import Batch

Data = Batch | tuple[Batch | tf.Tensor | None, ...]  # x, (x, y) or (x, y, sample_weight)
LayerStates = list[tuple[bool, int | None]]  # whether each layer is trainable, and its LoRA's rank

BACKBONE_LR_SCALE = 0.1  # at a decoder's rate, a pretrained backbone forgets
MISMATCH = (
    "These batches use another vocabulary, other labels or other features than the model. Open the data with "
    "CaptionDataset(path, schema=model.schema), and with photos=True once the backbone has been trained. "
    "For the model to learn the data's new words, call keras_vscap.train(path, out, init=MODEL)."
)
UNSTORED = (
    "The objective has parts that are code, such as a function, which a model file cannot hold. "
    "After loading, call model.compile(model.optimizer, objective=...)."
)


class Trainer:
    """A compiled captioner's steps. It is out of Keras's sight, since its state does not belong among the weights."""

    def __init__(self, model: keras.Model, objective: Objective, backbone_lr_scale: float, bfloat16: bool) -> None:
        self.has_bfloat16_matmuls = bfloat16 and model.compute_dtype == "float32"
        self._model, self.objective, self.backbone_lr_scale = model, objective, backbone_lr_scale
        self.means = {name: keras.metrics.Mean(name=name) for name in objective.log_names(model)}
        # A variable, since training the backbone changes them after the steps are traced.
        self.fingerprints = tf.Variable(model.schema.stored_fingerprints, trainable=False, dtype=tf.int64)

    def train_step(self, data: Data) -> dict[str, tf.Tensor]:
        optimizer, weights = self._model.optimizer, self._model.trainable_weights
        if not weights:
            warnings.warn("The model has no trainable weights.", stacklevel=2)
        # The tape records nothing below the lowest layer that is trained.
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([weight.value for weight in weights])
            with bfloat16_matmuls(self._model.decoder_variables() if self.has_bfloat16_matmuls else []):
                logs = self._run_objective(data, tape)
            # Replicas sum their gradients, so each divides by the count of all.
            count = tf.distribute.get_replica_context().all_reduce("sum", tf.stop_gradient(logs["loss"].count))
            loss = optimizer.scale_loss(logs["loss"].total / count)
        gradients = tape.gradient(loss, [weight.value for weight in weights])

        slowed = self._model.tuned_variables() if self.backbone_lr_scale != 1 else []
        before = [weight.value.read_value() for weight in slowed]
        # Sparse gradients are made dense, so that the optimizer and clipping treat all weights alike.
        pairs = [
            (tf.convert_to_tensor(g), weight) for g, weight in zip(gradients, weights, strict=True) if g is not None
        ]
        optimizer.apply([gradient for gradient, _ in pairs], [weight for _, weight in pairs])
        for weight, old in zip(slowed, before, strict=True):  # a shorter step is a lower rate, with any optimizer
            weight.assign(old + self.backbone_lr_scale * (weight.value - old))
        return self._record(logs)

    def test_step(self, data: Data) -> dict[str, tf.Tensor]:
        return self._record(self._run_objective(data, tape=None))

    def _run_objective(self, data: Data, tape: tf.GradientTape | None) -> dict[str, Mean]:
        model, batch = self._model, self._batch(data, training=tape is not None)
        seed = tf.cast(model.seeds.next(), tf.int32)
        seed = tf.random.fold_in(seed, tf.distribute.get_replica_context().replica_id_in_sync_group)
        iteration = tf.convert_to_tensor(0 if model.optimizer is None else model.optimizer.iterations)
        pause = nullcontext if tape is None else tape.stop_recording
        logs = self.objective(model, batch, StepInfo(tape is not None, iteration, seed, pause))
        if any(layer.activity_regularizer for layer in model._flatten_layers()):
            raise InputError("An activity_regularizer cannot see into the loop over words. Regularize the weights.")
        total, count = logs["loss"]
        penalty = sum(tf.reduce_sum(tf.cast(loss, tf.float32)) for loss in model.losses)
        if tape is not None and model.rehearsal:
            penalty += model.rehearsal.loss(model, tf.random.fold_in(seed, 1))
        return logs | {"loss": Mean(total + penalty * count, count)}

    def _batch(self, data: Data, *, training: bool) -> Batch:
        """Whatever `fit` was given, as features and token ids."""
        model, schema = self._model, self._model.schema
        x, y, weights = keras.utils.unpack_x_y_sample_weight(tf.nest.map_structure(_as_tensor, data))
        batch = dict(x) if isinstance(x, dict) else {"pixels": x}
        if "regions" in batch and training and model.tuned_variables():
            raise InputError(
                "The backbone is trainable, but these batches hold stored features. "
                "Give (pixels, captions), or open the data with CaptionDataset(path, schema=model.schema, photos=True)."
            )
        if "fingerprints" in batch:
            own = self.fingerprints if "regions" in batch else tf.constant([schema.photo_fingerprint], tf.int64)
            is_suited = tf.reduce_any(tf.equal(batch["fingerprints"][..., None], own), axis=[1, 2])
            tf.debugging.Assert(tf.reduce_all(is_suited), [MISMATCH])
        batch = model.with_features(batch)
        captions: tf.Tensor = batch.get("captions") if y is None else y
        if "captions" not in batch or captions.dtype == tf.string:
            ids = schema.vocabulary.encode_groups(as_groups(captions))
            batch = {name: batch[name] for name in batch.keys() & {"regions", "mask", "attributes"}}
            batch |= {"captions": ids, "styles": tf.zeros(tf.shape(ids)[:2], tf.int32)}
        if weights is not None:
            if weights.shape[1:] not in ((), (1,)):
                raise InputError(f"sample_weight takes one number for each image, not the shape {weights.shape}.")
            batch["weights"] = tf.cast(tf.reshape(weights, [-1]), tf.float32)
        return batch

    def _record(self, logs: dict[str, Mean]) -> dict[str, tf.Tensor]:
        metrics = [metric for name, metric in self.means.items() if name in logs]  # batches may lack a kind of label
        for metric in metrics:
            metric.update_state(logs[metric.name].value, sample_weight=logs[metric.name].count)
        strategy = self._model.distribute_strategy
        # Across machines, Keras takes the mean of each log along its first axis.
        is_spread = strategy.num_replicas_in_sync > 1 and strategy.extended._in_multi_worker_mode()
        return {metric.name: metric.result()[None] if is_spread else metric.result() for metric in metrics}


class UnstoredObjective:
    """Stands in a loaded model for an objective that its file could not hold."""

    def log_names(self, decoder: keras.Model) -> list[str]:
        return ["loss"]

    def __call__(self, decoder: keras.Model, batch: Batch, info: StepInfo) -> NoReturn:
        raise InputError(UNSTORED)


def _as_tensor(part: object) -> object:
    """An eager `train_on_batch` hands NumPy's arrays on as they are."""
    return tf.constant(part) if isinstance(part, np.ndarray) else part


def layer_states(layers: list[keras.Layer]) -> LayerStates:
    return [(layer.trainable, layer.lora_rank if getattr(layer, "lora_enabled", False) else None) for layer in layers]


def restore_layer_states(layers: list[keras.Layer], states: LayerStates) -> None:
    """Each layer comes before those inside it, so their own states win."""
    for layer, (trainable, lora_rank) in zip(layers, states, strict=True):
        layer.trainable = trainable
        if lora_rank:
            layer.enable_lora(lora_rank)
