"""ONNX, with the search as a Loop."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx
from keras_hub.models import SigLIPVisionEncoder

from keras_vscap.export.plan import Plan, Traced, output_number
from keras_vscap.runtime.exported import DESCRIPTION_KEY
from keras_vscap.runtime.onnx import PRODUCER
from keras_vscap.utils.extras import import_extra

if TYPE_CHECKING:
    from tf2onnx.graph import Graph, Node

OPSET = 17


def write_onnx(plan: Plan, path: Path) -> None:
    tf2onnx, function = import_extra("tf2onnx", "onnx"), plan.single_call()
    model, _ = tf2onnx.convert.from_function(
        function,
        function.input_signature,
        opset=OPSET,
        custom_op_handlers={"Erfc": (_erfc, [])},
        custom_rewriter=[_split_gemms],
    )
    _store_captured_tensors(model, function)
    model.graph.output.sort(key=lambda output: output_number(output.name))
    if plan.weights == "int8" and plan.encoder and isinstance(plan.encoder.backbone.network, SigLIPVisionEncoder):
        quantize_weights_only(model.graph)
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


def quantize_weights_only(graph: onnx.GraphProto) -> None:
    """Stores the kernels of the matmuls outside any loop in int8, and leaves their inputs in float32.

    ONNX Runtime's dynamic quantization has one scale for a whole input. SigLIP's few large activations then round
    the others away.
    """
    kernels = {node.input[1] for node in graph.node if node.op_type == "MatMul"}
    for stored in [each for each in graph.initializer if each.name in kernels and len(each.dims) == 2]:
        kernel, name = onnx.numpy_helper.to_array(stored), stored.name
        scales = np.maximum(np.abs(kernel).max(axis=0), 1e-12) / 127  # one for each output
        stored.CopyFrom(onnx.numpy_helper.from_array(np.round(kernel / scales).astype(np.int8), f"{name}/int8"))
        graph.initializer.append(onnx.numpy_helper.from_array(scales.astype(np.float32), f"{name}/scales"))
        graph.node.insert(0, onnx.helper.make_node("DequantizeLinear", [stored.name, f"{name}/scales"], [name], axis=1))


def _store_captured_tensors(model: onnx.ModelProto, function: Traced) -> None:
    """tf2onnx makes an input of any tensor that a layer holds, such as a ViT's positions."""
    concrete = function.get_concrete_function()
    names = [tensor.name for tensor in concrete.inputs[len(function.input_signature) :]]
    captured = dict(zip(names, concrete.captured_inputs, strict=True))
    for extra in [each for each in model.graph.input if each.name in captured]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(captured[extra.name].numpy(), extra.name))
        model.graph.input.remove(extra)


def _erfc(graph: "Graph", node: "Node", *_: object) -> None:
    """The exact GELU uses erfc, which ONNX lacks: erfc(x) = 1 − erf(x)."""
    one = graph.make_const(f"{node.name}/one", np.ones((), np.float32))
    erf = graph.make_node("Erf", node.input)
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])


def _split_gemms(graph: "Graph", nodes: list["Node"]) -> list["Node"]:
    """Undoes tf2onnx's fusing of alpha * (A @ B) + beta * C, which takes a row of factors for a scalar.

    ONNX Runtime fuses them again where that is right.
    """

    def scaled(tensor: str, gemm: "Node", factor: str) -> str:
        if factor not in gemm.attr:
            return tensor
        values = graph.make_const(f"{gemm.name}/{factor}", np.float32(gemm.get_attr_value(factor)))
        return graph.make_node("Mul", [tensor, values.output[0]]).output[0]

    gemms = {node.name: node for node in nodes if node.type == "Gemm"}  # tf2onnx lists each one twice
    for gemm in gemms.values():
        *operands, addend = gemm.input
        transposes = {"transpose_a": gemm.get_attr_value("transA", 0), "transpose_b": gemm.get_attr_value("transB", 0)}
        product = graph.make_node("MatMul", operands, transposes, skip_conversion=False).output[0]
        terms = [scaled(product, gemm, "alpha"), scaled(addend, gemm, "beta")]
        graph.replace_all_inputs(gemm.output[0], graph.make_node("Add", terms).output[0])
    return [node for node in graph.get_nodes() if node.name not in gemms]
