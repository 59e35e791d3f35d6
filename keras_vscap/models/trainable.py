"""How `model.fit` runs an objective."""

from contextlib import nullcontext
from typing import Any

import keras
import tensorflow as tf

from keras_vscap.data.schema import Schema
from keras_vscap.training.objectives import Mean, Objective, StepInfo
from tfrecords_tools.errors import InputError
from tfrecords_tools.pipeline import Batch

MISMATCH = (
    "These batches use another vocabulary, other labels or other features than the model. "
    "Open the data with CaptionDataset(path, schema=model.schema)."
)


class _Session:
    """Holds what `compile` makes out of Keras's sight, since none of it belongs in a saved model."""

    def __init__(self, objective: Objective, log_names: list[str]) -> None:
        self.objective = objective
        self.means = {name: keras.metrics.Mean(name=name) for name in log_names}


class ObjectiveModel(keras.Model):
    """A model whose loss comes from an objective. Its batches are dicts, with no separate targets."""

    schema: Schema

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seeds = keras.random.SeedGenerator()
        self._session: _Session | None = None

    def default_objective(self) -> Objective:
        raise NotImplementedError

    def compile(self, optimizer: Any = "adam", objective: Objective | None = None, **kwargs: Any) -> None:
        """As in Keras, with `objective` in place of `loss` and `metrics`."""
        if kwargs.get("loss") or kwargs.get("metrics"):
            raise InputError("A captioner takes objective=... in place of loss and metrics.")
        if getattr(optimizer, "dynamic_loss_scale", False):
            kwargs["auto_scale_loss"] = False
        # Packed tokens change shape at each step, and XLA would compile every shape anew.
        super().compile(optimizer, **kwargs | {"jit_compile": False})
        objective = objective or self.default_objective()
        self._session = _Session(objective, objective.log_names(self))

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        """Under a strategy, Keras would average a batch over replicas to build a model that is built already."""
        if not self.optimizer.built:
            with self.distribute_strategy.scope():
                self.optimizer.build(self.trainable_weights)

    @property
    def metrics(self) -> list[keras.Metric]:
        return list(self._session.means.values()) if self._session else []

    @tf.autograph.experimental.do_not_convert
    def train_step(self, batch: Batch) -> dict[str, tf.Tensor]:
        with tf.GradientTape() as tape:
            logs = self._run_objective(batch, tape)
            # Replicas sum their gradients, so each divides by the count of all.
            count = tf.distribute.get_replica_context().all_reduce("sum", tf.stop_gradient(logs["loss"].count))
            loss = self.optimizer.scale_loss(logs["loss"].total / count)
        gradients = tape.gradient(loss, self.trainable_weights)
        # Sparse gradients are made dense, so that the optimizer and clipping treat all weights alike.
        self.optimizer.apply([g if g is None else tf.convert_to_tensor(g) for g in gradients], self.trainable_weights)
        return self._record(logs)

    @tf.autograph.experimental.do_not_convert
    def test_step(self, batch: Batch) -> dict[str, tf.Tensor]:
        return self._record(self._run_objective(batch, tape=None))

    def _run_objective(self, batch: Batch, tape: tf.GradientTape | None) -> dict[str, Mean]:
        assert self._session is not None  # Keras has checked that the model is compiled
        if "fingerprints" in batch:
            is_suited = tf.reduce_any(batch["fingerprints"] == self.schema.fingerprint, axis=1)
            tf.debugging.Assert(tf.reduce_all(is_suited), [MISMATCH])
        seed = tf.cast(self.seeds.next(), tf.int32)
        seed = tf.random.fold_in(seed, tf.distribute.get_replica_context().replica_id_in_sync_group)
        pause = nullcontext if tape is None else tape.stop_recording
        return self._session.objective(
            self, batch, StepInfo(tape is not None, tf.convert_to_tensor(self.optimizer.iterations), seed, pause)
        )

    def _record(self, logs: dict[str, Mean]) -> dict[str, tf.Tensor]:
        metrics = [metric for metric in self.metrics if metric.name in logs]  # batches may lack a kind of label
        for metric in metrics:
            metric.update_state(logs[metric.name].value, sample_weight=logs[metric.name].count)
        strategy = self.distribute_strategy
        # Across machines, Keras takes the mean of each log along its first axis.
        is_spread = strategy.num_replicas_in_sync > 1 and strategy.extended._in_multi_worker_mode()
        return {metric.name: metric.result()[None] if is_spread else metric.result() for metric in metrics}
