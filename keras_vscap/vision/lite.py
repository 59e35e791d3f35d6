"""Converts a graph to TFLite, with builtin ops only."""

import tempfile
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import keras
import tensorflow as tf

from tfrecords_tools.errors import InputError

Traced: TypeAlias = tf.types.experimental.PolymorphicFunction


def save_graph(signatures: Traced | Mapping[str, Traced], variables: Sequence[keras.Variable], folder: str) -> None:
    """As a SavedModel in a temporary folder. It holds each variable once, which Keras's export archive does not."""
    module = tf.Module()
    module.weights = [variable.value for variable in variables]
    try:
        tf.saved_model.save(module, folder, signatures, tf.saved_model.SaveOptions(experimental_custom_gradients=False))
    except (tf.errors.OutOfRangeError, tf.errors.ResourceExhaustedError) as error:
        raise InputError(f"Cannot write in {tempfile.gettempdir()}. Make room there, or set TMPDIR.") from error


def to_tflite(signatures: Traced | Mapping[str, Traced], variables: Sequence[keras.Variable], weights: str) -> bytes:
    """`weights` is their number type: float32, float16 or int8."""
    # Converting the function directly succeeds too, but gives a file that fails when it is run.
    with tempfile.TemporaryDirectory() as folder:
        save_graph(signatures, variables, folder)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        if weights != "float32":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if weights == "float16":
            converter.target_spec.supported_types = [tf.float16]
        return converter.convert()
