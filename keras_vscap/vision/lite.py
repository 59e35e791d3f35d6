"""Converts a graph to TFLite, with builtin ops only."""

import tempfile
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import keras
import tensorflow as tf

Traced: TypeAlias = tf.types.experimental.PolymorphicFunction


def holding(variables: Sequence[keras.Variable]) -> tf.Module:
    """Holds each variable once, which Keras's own export archive does not."""
    module = tf.Module()
    module.weights = [variable.value for variable in variables]
    return module


def to_tflite(signatures: Traced | Mapping[str, Traced], variables: Sequence[keras.Variable], weights: str) -> bytes:
    """`weights` is their number type: float32, float16 or int8."""
    # Converting the function directly succeeds too, but gives a file that fails when it is run.
    with tempfile.TemporaryDirectory() as folder:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(holding(variables), folder, signatures, options)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        if weights != "float32":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if weights == "float16":
            converter.target_spec.supported_types = [tf.float16]
        return converter.convert()
