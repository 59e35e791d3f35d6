"""TFLite, with builtin ops only."""

import json
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

from keras_vscap.export.plan import Plan
from keras_vscap.runtime.exported import DESCRIPTION_KEY


def write_tflite(plan: Plan, path: Path) -> None:
    # Converting the function directly succeeds too, but gives a file that fails when it is run.
    with tempfile.TemporaryDirectory() as folder:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(plan.module(), folder, plan.single_call(), options)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        if plan.weights != "float32":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if plan.weights == "float16":
            converter.target_spec.supported_types = [tf.float16]
        model = flatbuffer_utils.read_model_from_bytearray(converter.convert())

    model.description = "keras-vscap: photo in, caption out"
    description, entry = schema.BufferT(), schema.MetadataT()
    description.data = np.frombuffer(json.dumps(plan.description).encode(), np.uint8)
    entry.name, entry.buffer = DESCRIPTION_KEY, len(model.buffers)
    model.buffers.append(description)
    model.metadata.append(entry)
    path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(model))
