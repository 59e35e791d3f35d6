"""Train an image captioner and ship it as one file. Each name loads on first use, and TensorFlow with it."""

import importlib
from typing import Any

_HOMES = {
    "prepare": "preparing",
    "import_features": "preparing",
    "CaptionDataset": "dataset",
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
    "train": "runs.training",
    "load_model": "loading",
    "evaluate": "evaluation",
    "explain": "explaining.explainer",
    "serve_demo": "explaining.demo",
    "inspect": "inspection",
    "Scorer": "metrics",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
