"""Runs an `.onnx` export in ONNX Runtime."""

import os
from pathlib import Path
from types import ModuleType

import numpy as np

from keras_vscap.decoding.options import Candidate
from keras_vscap.decoding.outputs import read_captions
from keras_vscap.runtime.exported import DESCRIPTION_KEY, ExportedCaptioner, file_start
from keras_vscap.utils.extras import import_extra

PRODUCER = "keras-vscap"  # a file names it in its first bytes


class OnnxCaptioner(ExportedCaptioner):
    @staticmethod
    def recognizes(path: Path) -> bool:
        return path.is_file() and (path.suffix.lower() == ".onnx" or file_start(path)[4:].startswith(PRODUCER.encode()))

    @staticmethod
    def library() -> ModuleType:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        library = import_extra("onnxruntime", "onnx")
        library.disable_telemetry_events()
        return library

    def open(self, path: Path) -> str:
        self._session = self.library().InferenceSession(path, providers=["CPUExecutionProvider"])
        return self._session.get_modelmeta().custom_metadata_map[DESCRIPTION_KEY]

    def run(self, **inputs: np.ndarray) -> Candidate:
        names = [output.name for output in self._session.get_outputs()]
        return read_captions(dict(zip(names, self._session.run(names, inputs), strict=True)))[0]
