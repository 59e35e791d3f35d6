"""TFLite, with builtin ops only."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from keras_vscap.export.plan import Plan, Traced, output_number
from keras_vscap.runtime.exported import DESCRIPTION_KEY
from keras_vscap.vision.lite import to_tflite


def write_tflite(plan: Plan, path: Path) -> None:
    path.write_bytes(as_tflite(plan, {"serving_default": plan.single_call()}))


def as_tflite(plan: Plan, signatures: Mapping[str, Traced]) -> bytes:
    model = flatbuffer_utils.read_model_from_bytearray(to_tflite(signatures, plan.variables, plan.weights))
    _order_outputs(model)
    model.description = "keras-vscap: photo in, caption out"
    description, entry = schema.BufferT(), schema.MetadataT()
    description.data = np.frombuffer(json.dumps(plan.description).encode(), np.uint8)
    entry.name, entry.buffer = DESCRIPTION_KEY, len(model.buffers)
    model.buffers.append(description)
    model.metadata.append(entry)
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _order_outputs(model: schema.ModelT) -> None:
    """The converter orders them as it likes."""
    for signature in model.signatureDefs:
        signature.outputs.sort(key=lambda output: output_number(output.name.decode()))
        model.subgraphs[signature.subgraphIndex].outputs = [output.tensorIndex for output in signature.outputs]
