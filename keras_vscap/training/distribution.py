"""The devices and machines that train one model together."""

import io
import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.utils.devices import grow_gpu_memory
from tfrecords_tools.errors import InputError, some_of

logger = logging.getLogger(__name__)

Value = TypeVar("Value")

LOST_WORKER = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)
EXAMPLE = '{"cluster": {"worker": ["host0:2222", "host1:2222"]}, "task": {"type": "worker", "index": 0}}'


class Distribution:
    """A worker is a process, and has a replica of the model on each of its devices. One worker is the chief.

    Every worker must call the same methods in the same order.
    """

    def __init__(self, strategy: tf.distribute.Strategy | None = None) -> None:
        self.strategy = strategy or _usual_strategy()
        if strategy and strategy is not tf.distribute.get_strategy():
            logger.info("Device: %s.", ", ".join(strategy.extended.worker_devices))
        self.replicas = self.strategy.num_replicas_in_sync
        self.own_replicas = len(self.strategy.extended.worker_devices) if self.replicas > 1 else 1
        self.workers = self.replicas // self.own_replicas
        self.is_chief = self.workers == 1 or self.strategy.extended.should_checkpoint

    def mirror(self, model: keras.Model) -> keras.Model:
        """The model, with a copy of each weight on each device."""
        if self.strategy is tf.distribute.get_strategy():
            return model
        with self.strategy.scope():
            return model.copy(model.dtype_policy)

    def feed(self, batches_of: Callable[[int], tf.data.Dataset]) -> tf.data.Dataset | tf.distribute.DistributedDataset:
        """What `fit` takes, from a function of a worker's number. Its replicas take turns at its batches."""
        if self.strategy is tf.distribute.get_strategy():
            return batches_of(0)
        return self.strategy.distribute_datasets_from_function(lambda place: batches_of(place.input_pipeline_id))

    def ask_chief(self, question: Callable[[], Value]) -> Value:
        """Only the chief runs `question`, and all get its answer, which must suit JSON."""
        if self.workers == 1:
            return question()
        return json.loads(self._broadcast(json.dumps(question()).encode() if self.is_chief else b""))

    def check_agreement(self, settings: Mapping[str, object]) -> None:
        chiefs = self.ask_chief(lambda: settings)
        if changed := [name for name in {**chiefs, **settings} if chiefs.get(name) != settings.get(name)]:
            raise InputError(f"This worker differs from the chief in {some_of(changed)}. Give all the same command.")

    def copy_from_chief(self, variables: Sequence[keras.Variable]) -> None:
        if self.workers == 1:
            return
        packed = io.BytesIO()
        if self.is_chief:
            np.savez(packed, *(variable.numpy() for variable in variables))
        with np.load(io.BytesIO(self._broadcast(packed.getvalue()))) as chiefs:
            for variable, values in zip(variables, chiefs.values(), strict=True):
                variable.assign(values)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Explains the failure that the loss of another worker causes in this one."""
        try:
            yield
        except LOST_WORKER as error:
            if self.workers == 1:
                raise
            raise InputError("Another worker has stopped. Start them all again, and the run carries on.") from error

    def _broadcast(self, message: bytes) -> bytes:
        size = int(self._chiefs(np.array([len(message)]))[0])
        return self._chiefs(np.frombuffer(message.ljust(size + -size % 8, b"\0"), np.int64)).tobytes()[:size]

    def _chiefs(self, values: np.ndarray) -> np.ndarray:
        """A sum to which all replicas but the first add zeros."""
        parts = self.strategy.experimental_distribute_values_from_function(
            lambda place: tf.constant(values * (place.replica_id_in_sync_group == 0))
        )
        return self.strategy.reduce("SUM", parts, axis=None).numpy()


class StopWithChief(keras.callbacks.Callback):
    """Only the chief validates, so only it knows when to stop. List this last."""

    def __init__(self, distribution: Distribution) -> None:
        super().__init__()
        self._distribution = distribution

    def on_epoch_end(self, epoch: int, logs: object = None) -> None:
        self.model.stop_training = self._distribution.ask_chief(lambda: self.model.stop_training)


def _usual_strategy() -> tf.distribute.Strategy:
    grow_gpu_memory()
    if (workers := _count_workers()) > 1:
        return _join(workers)
    if len(tf.config.list_logical_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy()
    return tf.distribute.get_strategy()


@cache  # a process can join only once
def _join(workers: int) -> tf.distribute.Strategy:
    logger.info("Waiting for all %d workers of TF_CONFIG.", workers)
    try:
        return tf.distribute.MultiWorkerMirroredStrategy()
    except RuntimeError as error:
        raise InputError("With TF_CONFIG, call train before anything else runs TensorFlow.") from error


def _count_workers() -> int:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not (cluster := config.get("cluster")):
            return 1
        tasks = [(kind, number) for kind, addresses in cluster.items() for number in range(len(addresses))]
        is_sound = (config["task"]["type"], int(config["task"]["index"])) in tasks
        is_sound &= all(kind in ("chief", "worker") and isinstance(cluster[kind], list) for kind in cluster)
    except (ValueError, TypeError, KeyError, AttributeError):
        is_sound = False
    if not is_sound:
        raise InputError(f"TF_CONFIG must list workers, a chief if you like, and this task among them: {EXAMPLE}")
    return len(tasks)
