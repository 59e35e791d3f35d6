"""Keras callbacks for captioners."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
from tqdm import tqdm

from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.metrics import Scorer
from tfrecords_tools.errors import InputError

logger = logging.getLogger(__name__)

Logs = dict[str, Any]

DIVERGED = "The loss is no longer a number. Lower learning_rate; the last good model is kept."


class CaptionScores(keras.callbacks.Callback):
    """Adds `val_CIDEr`, `val_BLEU-4` and `val_ROUGE-L` to each epoch's logs. List it before their readers.

    Args:
        data: The data set.
        split: The split that is captioned and scored.
        **options: Fields of `DecodingOptions`. Decoding is greedy unless they say otherwise.

    Example:
        ```python
        stop = keras.callbacks.EarlyStopping("val_CIDEr", mode="max")
        model.fit(data.batches("train"), epochs=10, callbacks=[CaptionScores(data), stop])
        ```
    """

    def __init__(self, data: CaptionDataset, split: str = "val", **options: Any) -> None:
        super().__init__()
        self._data, self._split, self._options = data, split, {"beam": 1} | options
        self._references = data.references(split)
        self._scorer: Scorer | None = None

    def measure(self, model: keras.Model) -> dict[str, float]:
        seen = self._data.seen_by(model, self._split)
        references = {image: texts for image, texts in self._references.items() if image not in seen}
        if not references:
            raise InputError(f"The model trained on every photo of the {self._split} split. Score it on other photos.")
        self._scorer = self._scorer or Scorer(references)
        captions = model.caption_split(self._data.manifest, self._split, **self._options)
        scores = self._scorer.score({image: captions[image] for image in references}).scores
        kept = {name: scores[name] for name in ("CIDEr", "BLEU-4", "ROUGE-L")}
        return {f"{self._split}_{name}": score for name, score in kept.items() if score is not None}

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        logs.update(self.measure(self.model))


@contextmanager
def terminating_on_nan() -> Iterator[keras.callbacks.Callback]:
    """Yields Keras's callback for a `fit` inside the block, and adds what to do to its error."""
    callback = keras.callbacks.TerminateOnNaN(raise_error=True)  # else the epoch would end, and its ruin be saved
    callback.async_safe = True  # a GPU need not wait for it
    try:
        yield callback
    except RuntimeError as error:
        if "NaN or Inf loss" not in str(error):
            raise
        raise InputError(DIVERGED) from error


class Progress(keras.callbacks.Callback):
    """A bar for the whole run on a terminal, and a line for each epoch. Adds `seconds` to the logs."""

    async_safe = True

    def __init__(self, first_epoch: int = 0) -> None:
        super().__init__()
        self._first_epoch = first_epoch

    def on_train_begin(self, logs: Logs | None = None) -> None:
        steps = self.params["steps"]
        total, done = steps * self.params["epochs"], steps * self._first_epoch
        self._bar = tqdm(total=total, initial=done, unit=" steps", desc="Training", disable=None, leave=False)

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._started = time.monotonic()

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        self._bar.set_postfix(loss=f"{logs['loss']:.3f}", refresh=False)
        self._bar.update()

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        figures = ", ".join(f"{name} {value:.4g}" for name, value in logs.items())
        logs["seconds"] = seconds = time.monotonic() - self._started
        left = tqdm.format_interval(seconds * (self.params["epochs"] - epoch - 1))
        self._bar.clear()
        logger.info("Epoch %d/%d in %.0f s, %s left: %s", epoch + 1, self.params["epochs"], seconds, left, figures)

    def on_train_end(self, logs: Logs | None = None) -> None:
        self._bar.close()
