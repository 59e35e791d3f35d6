"""The settings of a run, beyond those of its model and its text."""

from dataclasses import dataclass
from typing import Any, Literal

from keras_vscap.training import SAMPLES
from keras_vscap.utils.settings import Settings, bounded, share


@dataclass(frozen=True)
class TrainConfig(Settings):
    epochs: int = bounded(10, 1)
    batch_size: int = bounded(32, 1)  # images, each with all its captions
    learning_rate: float = bounded(2e-3, 1e-12)  # at its peak
    clip_norm: float = bounded(1.0)  # of all gradients together; 0 turns clipping off
    patience: int = bounded(4, 1)  # epochs without a better validation CIDEr before the run stops
    keep: Literal["best", "last"] = "best"  # of the epochs; last also runs them all
    seed: int = bounded(0, 0, 2**30)
    precision: Literal["auto", "float32", "mixed_bfloat16", "mixed_float16"] = "auto"
    tensorboard: bool = False
    tune_backbone: Literal["none", "last", "lora", "all"] = "none"  # any but none reads the photos at each step
    backbone_blocks: int = bounded(2, 1)  # for last
    lora_rank: int = bounded(8, 1, 1024)
    backbone_lr_scale: float = bounded(0.01, 1e-12)  # the backbone's learning rate, as a share of the decoder's

    @property
    def dtype(self) -> str:
        """The model's policy. On a CPU, bfloat16 is for the large matmuls alone."""
        from keras_vscap.utils.devices import has_gpu  # loads TensorFlow, which the command line must not

        is_for_matmuls = self.precision == "auto" or (self.precision == "mixed_bfloat16" and not has_gpu())
        return "float32" if is_for_matmuls else self.precision

    @property
    def bfloat16(self) -> bool:
        from keras_vscap.utils.devices import has_bfloat16

        return has_bfloat16() if self.precision == "auto" else self.precision == "mixed_bfloat16"


@dataclass(frozen=True)
class CrossEntropyConfig(TrainConfig):
    label_smoothing: float = share(0.1)
    hint_share: float = share(0.15)
    sampling_limit: float = share(0.0)  # scheduled sampling rises to this
    sampling_rise: float = share(0.05)
    sampling_every: int = bounded(4, 1)  # epochs


@dataclass(frozen=True)
class FineTuningConfig(CrossEntropyConfig):
    """Unless `epochs` is given, it follows the data."""

    learning_rate: float = bounded(2.5e-3, 1e-12)
    rehearse: bool | None = None  # as in `extend`


@dataclass(frozen=True)
class SelfCriticalConfig(TrainConfig):
    epochs: int = bounded(8, 1)
    batch_size: int = bounded(48, 1)
    learning_rate: float = bounded(6e-4, 1e-12)
    samples: int = bounded(SAMPLES, 1)
    by_references: bool = True  # photos are drawn as often as they have captions
    baseline: Literal["mean", "greedy"] = "mean"
    gamma: float | None = bounded(None)
    swapped: Literal["trained", "skipped", "fed"] = "trained"
    xe_weight: float | None = bounded(None)
    cider_weight: float = bounded(1.0)
    bleu_weight: float = bounded(0.0)
    object_weight: float = bounded(0.0)  # the penalty for an invented object
    stock_weight: float = bounded(0.0)  # the penalty for a stock phrase
    temperature: float = bounded(0.6, 0.05, 2)


CONFIGS: dict[str, type[TrainConfig]] = {"xe": CrossEntropyConfig, "scst": SelfCriticalConfig}

PAPERS_PARTS = {"tied_embedding": False, "residual": False, "attribute_gate": False}  # VS-LSTM without our additions

VS_LSTM_PAPER = {
    **PAPERS_PARTS,
    "batch_norm": True,
    "hidden_size": 512,
    "embedding_size": 512,
    "attention_size": 512,
    "region_size": 0,
    "whole_photo": False,
    "embedding_dropout": 0.0,
    "attribute_dropout": 0.0,
    "feature_dropout": 0.0,
    "output_dropout": 0.5,
    "max_words": 10_000,
    "epochs": 30,
    "batch_size": 50,
    "learning_rate": 5e-4,
    "label_smoothing": 0.0,
    "sampling_limit": 0.25,
}
CRUR_PAPER = {
    "context_size": 25**2,
    "tied_embedding": False,
    "whole_photo": False,
    "normalization": "image",
    "image_scale": 1.0,
    "embedding_dropout": 0.5,
    "attribute_dropout": 0.5,
    "feature_dropout": 0.5,
    "product_dropout": 0.5,
    "output_dropout": 0.0,
    "attributes": 999,
    "max_words": 8791,
    "label_smoothing": 0.0,
}
PRESETS: dict[str, dict[str, dict[str, Any]]] = {"paper": {"VSLSTM": VS_LSTM_PAPER, "CRUR": CRUR_PAPER}}  # by class
