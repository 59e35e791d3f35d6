"""Runs a TFLite model from several threads."""

import os
from collections.abc import Callable
from functools import cache

import numpy as np
from ai_edge_litert.interpreter import Interpreter, SignatureRunner

MAX_THREADS = 8  # each has its own copy of the weights


def useful_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(MAX_THREADS, cores)


class Interpreters:
    """Each call that runs at the same time has an interpreter of its own, which beats sharing the cores."""

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._idle: list[Callable[[str | None], SignatureRunner]] = []

    def __call__(self, signature: str | None = None, /, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        try:
            runner = self._idle.pop()
        except IndexError:
            runner = cache(Interpreter(model_content=self._model, num_threads=1).get_signature_runner)
        try:
            return runner(signature)(**inputs)
        finally:
            self._idle.append(runner)
