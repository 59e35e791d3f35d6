"""Runs a `.tflite` export in LiteRT."""

import os
from pathlib import Path
from types import ModuleType

import numpy as np

from keras_vscap.decoding.options import Candidate
from keras_vscap.decoding.outputs import read_captions
from keras_vscap.runtime.exported import DESCRIPTION_KEY, ExportedCaptioner, file_start

MAX_THREADS = 4  # more only wait for each other


class TFLiteCaptioner(ExportedCaptioner):
    @staticmethod
    def recognizes(path: Path) -> bool:
        return path.is_file() and file_start(path)[4:8] == b"TFL3"

    @staticmethod
    def library() -> ModuleType:
        from ai_edge_litert import interpreter

        return interpreter

    def open(self, path: Path) -> bytes:
        from ai_edge_litert import schema_py_generated as schema

        interpreter = self.library().Interpreter(str(path), num_threads=min(MAX_THREADS, os.cpu_count() or 1))
        self._runner = interpreter.get_signature_runner("serving_default")
        model = schema.Model.GetRootAs(np.memmap(path, mode="r").data)
        entries = map(model.Metadata, range(model.MetadataLength()))
        (description,) = (entry for entry in entries if entry.Name().decode() == DESCRIPTION_KEY)
        return model.Buffers(description.Buffer()).DataAsNumpy().tobytes()

    def run(self, **inputs: np.ndarray) -> Candidate:
        return read_captions(self._runner(**inputs))[0]
