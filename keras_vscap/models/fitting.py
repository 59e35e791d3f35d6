"""Keras's `compile`, `fit`, `evaluate` and `predict`, for captions."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.data.pairs import as_strings
from keras_vscap.models.trainer import (
    BACKBONE_LR_SCALE,
    MISMATCH,
    UNSTORED,
    Data,
    Trainer,
    UnstoredObjective,
    layer_states,
    restore_layer_states,
)
from keras_vscap.models.with_backbone import WithBackbone
from keras_vscap.training.objectives import Objective
from keras_vscap.utils.devices import has_bfloat16
from keras_vscap.utils.storing import is_storable
from tfrecords_tools.errors import InputError


class Fitting(WithBackbone):
    _trainer: Trainer | None = None

    def default_objective(self) -> Objective:
        raise NotImplementedError

    def __call__(self, inputs: object, *args: object, **kwargs: object) -> tf.Tensor:
        if not isinstance(inputs, Mapping) or "regions" not in inputs:
            raise InputError(
                "For the captions of pixels, call model.generate(pixels). "
                "The model itself takes a batch of CaptionDataset(path, schema=model.schema).batches(...)."
            )
        return super().__call__(inputs, *args, **kwargs)

    def compile(
        self,
        optimizer: keras.Optimizer | str | None = "adam",
        objective: Objective | None = None,
        *,
        backbone_lr_scale: float = BACKBONE_LR_SCALE,
        bfloat16: bool | None = None,
        **kwargs: object,
    ) -> None:
        """As in Keras, with `objective` in place of `loss` and `metrics`.

        Args:
            optimizer: Any Keras optimizer, or its name.
            objective: `CrossEntropy()` by default, or `SelfCritical(reward)`.
            backbone_lr_scale: A trainable backbone's learning rate, as a share of the optimizer's.
            bfloat16: Whether a float32 model's large matrix products are in bfloat16 while it trains. By default they
                are, on a processor that has instructions for it.
            **kwargs: Keras's `run_eagerly`, `steps_per_execution` and `auto_scale_loss`.

        Example:
            ```python
            model.compile(keras.optimizers.Adam(1e-3), objective=CrossEntropy(label_smoothing=0))
            ```
        """
        objective = objective or self.default_objective()
        refused = ("loss", "loss_weights", "metrics", "weighted_metrics")
        if any(map(kwargs.get, refused)) or not isinstance(objective, Objective):
            raise InputError("A captioner takes objective=CrossEntropy() or the like in place of loss and metrics.")
        if kwargs.get("jit_compile") not in (None, False, "auto"):
            raise InputError(
                "XLA would compile each step anew, since each batch has its own token count. Leave out jit_compile."
            )
        if getattr(optimizer, "dynamic_loss_scale", False):
            kwargs["auto_scale_loss"] = False
        self._trainer = Trainer(self, objective, backbone_lr_scale, has_bfloat16() if bfloat16 is None else bfloat16)
        super().compile(optimizer, **kwargs | {"jit_compile": False})

    def fit(self, x: object = None, y: object = None, *args: object, **kwargs: Any) -> keras.callbacks.History:
        """As in Keras, but for `class_weight`.

        Args:
            x: `CaptionDataset.batches`, a data set of (pixels, captions), or pixels [images, height, width, 3].
            y: With pixels, a string or a list of strings for each image.
            *args: Keras's own.
            **kwargs: Keras's own.

        Example:
            ```python
            model.fit(pixels, ["A dog runs.", "Two cats sleep."], epochs=3)
            ```
        """
        _refuse_class_weight(kwargs)
        if isinstance(held_out := kwargs.get("validation_data"), tuple | list) and len(held_out) > 1:
            kwargs["validation_data"] = (held_out[0], _targets(*held_out[:2]), *held_out[2:])
        with _plain_mismatch():
            return super().fit(x, _targets(x, y), *args, **kwargs)

    def evaluate(self, x: object = None, y: object = None, *args: object, **kwargs: object) -> object:
        """As in Keras, on what `fit` takes."""
        with _plain_mismatch():
            return super().evaluate(x, _targets(x, y), *args, **kwargs)

    def train_on_batch(self, x: object, y: object = None, *args: object, **kwargs: object) -> object:
        _refuse_class_weight(kwargs)
        return super().train_on_batch(x, _targets(x, y), *args, **kwargs)

    def test_on_batch(self, x: object, y: object = None, *args: object, **kwargs: object) -> object:
        return super().test_on_batch(x, _targets(x, y), *args, **kwargs)

    def _maybe_symbolic_build(self, iterator: object = None, data_batch: object = None) -> None:
        """Under a strategy, Keras would average a batch over replicas to build a model that is built already."""
        if self._trainer:
            self._trainer.fingerprints.assign(self.schema.stored_fingerprints)

    def make_train_function(self, force: bool = False) -> None:
        if not self.optimizer.built:
            with self.distribute_strategy.scope():
                self.optimizer.build(self.trainable_weights)
        super().make_train_function(force)

    @property
    def metrics(self) -> list[keras.Metric]:
        return list(self._trainer.means.values()) if self._trainer else []

    @tf.autograph.experimental.do_not_convert
    def train_step(self, data: Data) -> dict[str, tf.Tensor]:
        assert self._trainer  # Keras has checked that the model is compiled
        return self._trainer.train_step(data)

    @tf.autograph.experimental.do_not_convert
    def test_step(self, data: Data) -> dict[str, tf.Tensor]:
        assert self._trainer
        return self._trainer.test_step(data)

    def predict(self, x: object, *args: object, **kwargs: object) -> np.ndarray:
        """Captions for pixels or for `data.features(...)`. Batches with token ids get what calling the model gives."""
        return _decoded(super().predict(x, *args, **kwargs))

    def predict_on_batch(self, x: object) -> np.ndarray:
        return _decoded(super().predict_on_batch(x))

    def predict_step(self, data: Data) -> tf.Tensor:
        x, _, _ = keras.utils.unpack_x_y_sample_weight(data)
        if isinstance(x, dict) and "captions" in x and x["captions"].dtype != tf.string:
            return self(self.with_features(x))
        return tf.constant(self.generate(x))

    def make_predict_function(self, force: bool = False) -> None:
        """Not traced, since photos are resized and sentences are chosen outside the graph."""
        parts = self.distribute_strategy.experimental_local_results
        self.predict_function = lambda steps: tf.concat([self.predict_step(p) for s in steps for p in parts(s)], 0)

    def quantize(self, *args: object, **kwargs: object) -> NoReturn:
        raise InputError('The cells read their kernels directly. Quantize an export: export(..., quantize="int8").')

    def get_compile_config(self) -> dict[str, Any]:
        """Also says what is trained, since the optimizer's state fits only those weights."""
        if not self._trainer:
            return {}
        objective = self._trainer.objective
        if not (is_stored := is_storable(objective)):
            warnings.warn(UNSTORED, stacklevel=2)
        return super().get_compile_config() | {
            "objective": keras.saving.serialize_keras_object(objective) if is_stored else "code",
            "backbone_lr_scale": self._trainer.backbone_lr_scale,
            "bfloat16": None if self._trainer.has_bfloat16_matmuls else False,
            "decoder_layers": layer_states(self._decoder_layers()),
            "backbone_layers": self.tuned_variables() and layer_states(self.backbone._flatten_layers()),
            "is_optimizer_built": getattr(self.optimizer, "built", False),
        }

    def compile_from_config(self, config: dict[str, Any]) -> None:
        config = keras.saving.deserialize_keras_object(config)
        if states := config.pop("decoder_layers", None):
            restore_layer_states(self._decoder_layers(), states)
        if states := config.pop("backbone_layers", None):
            restore_layer_states(self.backbone._flatten_layers(), states)
        if config.get("objective") == "code":
            config["objective"] = UnstoredObjective()
        is_optimizer_built = config.pop("is_optimizer_built", True)
        self.compile(**config)
        if is_optimizer_built:
            self.optimizer.build(self.trainable_weights)

    def _decoder_layers(self) -> list[keras.Layer]:
        others = set(map(id, self._slot._flatten_layers()))
        return [layer for layer in self._flatten_layers() if id(layer) not in others]


@contextmanager
def _plain_mismatch() -> Iterator[None]:
    """The check runs in the graph, whose errors bury the message under a page of node names."""
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        if MISMATCH[:50] not in error.message:
            raise
        raise InputError(MISMATCH) from None


def _targets(x: object, y: object) -> object:
    """Where there is no `y`, Keras drops `sample_weight`."""
    return as_strings(x.get("captions") if y is None and isinstance(x, dict) else y)


def _refuse_class_weight(arguments: Mapping[str, object]) -> None:
    if arguments.get("class_weight"):
        raise InputError("Captions have no classes, so class_weight does not apply. Weigh images with sample_weight.")


def _decoded(outputs: np.ndarray) -> np.ndarray:
    return np.array([text.decode() for text in outputs]) if outputs.dtype == object else outputs
