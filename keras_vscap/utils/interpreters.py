"""Runs a TFLite model from several threads."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, SignatureRunner


class Interpreters:
    """Each call that runs at the same time has an interpreter of its own, which beats sharing the cores."""

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._idle: list[SignatureRunner] = []

    def __call__(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        try:
            run = self._idle.pop()
        except IndexError:
            run = Interpreter(model_content=self._model, num_threads=1).get_signature_runner()
        try:
            return run(**inputs)
        finally:
            self._idle.append(run)
