import numpy as np
import onnx
import onnxruntime

from keras_vscap.export.onnx import quantize_weights_only


def test_one_large_activation_does_not_round_the_others_away():
    random = np.random.default_rng(0)
    kernel, inputs = random.normal(size=(64, 32)).astype(np.float32), random.normal(size=(2, 64)).astype(np.float32)
    inputs[0, 0] = 1000
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> product (float[2, 64] x) => (float[2, 32] y) { y = MatMul(x, w) }'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(kernel, "w"))

    quantize_weights_only(model.graph)
    (outputs,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": inputs})
    exact = inputs[1] @ kernel
    assert np.linalg.norm(outputs[1] - exact) < 0.02 * np.linalg.norm(exact)
    assert model.ByteSize() < kernel.nbytes / 3
