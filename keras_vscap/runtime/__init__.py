"""Runs exported models. The TFLite and ONNX paths never import TensorFlow."""

from pathlib import Path

from keras_vscap.runtime.exported import ExportedCaptioner
from keras_vscap.runtime.onnx import OnnxCaptioner
from keras_vscap.runtime.saved_model import SavedModelCaptioner
from keras_vscap.runtime.tflite import TFLiteCaptioner

RUNTIMES: dict[str, type[ExportedCaptioner]] = {
    "savedmodel": SavedModelCaptioner,
    "tflite": TFLiteCaptioner,
    "onnx": OnnxCaptioner,
}


def runtime_for(path: Path) -> type[ExportedCaptioner] | None:
    return next((runtime for runtime in RUNTIMES.values() if runtime.recognizes(path)), None)
