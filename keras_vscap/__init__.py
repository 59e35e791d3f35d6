"""Train an image captioner and ship it as one file. Each name loads on first use, and TensorFlow with it."""

import importlib
from typing import Any

_HOMES = {
    "prepare": "workflows.preparing",
    "import_features": "workflows.preparing",
    "CaptionDataset": "data.dataset",
    "VSLSTM": "models",
    "CRUR": "models",
    "VSCRUR": "models",
    "HadamardCaptioner": "models",
    "CoupledCell": "cells.coupled",
    "CoupledEncoder": "cells.coupled_encoder",
    "VisualCell": "cells.visual",
    "SemanticCell": "cells.semantic",
    "CrossEntropy": "training.objectives",
    "SelfCritical": "training.self_critical",
    "CiderD": "metrics.rewards",
    "CaptionScores": "training.callbacks",
    "train": "workflows.training",
    "load_model": "workflows.loading",
    "evaluate": "workflows.evaluation",
    "explain": "workflows.explaining",
    "serve_demo": "demo.server",
    "inspect": "workflows.inspection",
    "Scorer": "metrics",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("keras-vscap")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
