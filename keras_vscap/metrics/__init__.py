"""Caption scores. These names load without TensorFlow; the training rewards are in `rewards`."""

from keras_vscap.metrics.report import Report
from keras_vscap.metrics.scorer import Scorer

__all__ = ["Report", "Scorer"]
