"""TFLite, with builtin ops only."""

import json
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from keras_vscap.export.plan import Plan
from keras_vscap.runtime.exported import DESCRIPTION_KEY
from keras_vscap.vision.lite import to_tflite


def write_tflite(plan: Plan, path: Path) -> None:
    model = flatbuffer_utils.read_model_from_bytearray(to_tflite(plan.single_call(), plan.variables, plan.weights))
    _put_text_first(model)
    model.description = "keras-vscap: photo in, caption out"
    description, entry = schema.BufferT(), schema.MetadataT()
    description.data = np.frombuffer(json.dumps(plan.description).encode(), np.uint8)
    entry.name, entry.buffer = DESCRIPTION_KEY, len(model.buffers)
    model.buffers.append(description)
    model.metadata.append(entry)
    path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _put_text_first(model: schema.ModelT) -> None:
    """The converter orders outputs as it likes, and apps read the text as output 0."""
    (signature,) = model.signatureDefs
    signature.outputs.sort(key=lambda output: output.name != b"text")
    model.subgraphs[signature.subgraphIndex].outputs = [output.tensorIndex for output in signature.outputs]
