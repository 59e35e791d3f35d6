"""ONNX, with the search as a Loop."""

import json
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx

from keras_vscap.export.plan import Plan
from keras_vscap.runtime.exported import DESCRIPTION_KEY
from keras_vscap.runtime.onnx import PRODUCER
from keras_vscap.utils.extras import import_extra

OPSET = 17


def write_onnx(plan: Plan, path: Path) -> None:
    tf2onnx, function = import_extra("tf2onnx", "onnx"), plan.single_call()
    handlers: dict[str, Any] = {"Erfc": (_erfc, [])}
    # tf2onnx's Gemm fusion takes any constant factor for a scalar. ONNX Runtime does that fusion rightly itself.
    with mock.patch.object(tf2onnx.tfonnx, "rewrite_gemm", lambda graph, ops: ops):
        model, _ = tf2onnx.convert.from_function(function, function.input_signature, OPSET, custom_op_handlers=handlers)
    onnx.save(model, path)
    if plan.weights == "int8":
        import_extra("onnxruntime.quantization", "onnx").quantize_dynamic(
            path, path, ["MatMul", "Gather"], per_channel=True, extra_options={"EnableSubgraph": True}
        )
        model = onnx.load(path)
    model.producer_name, model.doc_string = PRODUCER, "Photo in, caption out"
    onnx.helper.set_model_props(model, {DESCRIPTION_KEY: json.dumps(plan.description)})
    onnx.checker.check_model(model)
    onnx.save(model, path)


def _erfc(graph: Any, node: Any, *_: Any) -> None:
    """The exact GELU uses erfc, which ONNX lacks: erfc(x) = 1 − erf(x)."""
    one = graph.make_const(f"{node.name}/one", np.ones((), np.float32))
    erf = graph.make_node("Erf", node.input)
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])
