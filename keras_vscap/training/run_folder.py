"""A run's files: the best model, the settings, the history, and what resuming needs."""

import json
import logging
import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import keras
import numpy as np

from keras_vscap.runtime.model_file import RUN_MODEL, RUN_SETTINGS
from keras_vscap.training.callbacks import DIVERGED, Logs
from keras_vscap.training.curves import draw_curves
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import local_copy, remove, replacing, visible_entries, write_text

logger = logging.getLogger(__name__)

MONITOR = "val_CIDEr"
MARGIN_FOR_ONE_PHOTO = 800.0  # in CIDEr. At 100 photos the margin is then about the score's standard error.
LAST = math.inf
REPLACEMENT = ".replacement"


class RunFolder:
    """A run that overwrites another grows in a folder inside it, and takes its place only once it has finished."""

    def __init__(self, path: Path, replaces: "RunFolder | None" = None) -> None:
        self.path, self._replaces = path, replaces
        self.model = path / RUN_MODEL
        self.logs = path / "tensorboard"
        self._settings = path / RUN_SETTINGS
        self._history = path / "history.json"
        self._curves = path / "curves.png"
        self._checkpoint = path / "checkpoint.npz"
        self._summary = path / "summary.json"

    def claim(self, settings: Mapping[str, object], overwrite: bool) -> "RunFolder":
        """Starts a run here, or finds this very run here. Returns the folder to train in."""
        if not self._settings.exists() and (present := visible_entries(self.path)):
            raise InputError(f"{self.path} holds other files ({some_of(present)}). Choose a new --out.")
        replacement = RunFolder(self.path / REPLACEMENT, replaces=self)
        if was_moving_in := replacement.summary is not None:
            self._adopt(replacement)
        changed = self._differences(settings)
        if overwrite and (changed or (self._summary.exists() and not was_moving_in)):
            logger.info("The old run stays until the new one, in %s, has finished.", replacement.path)
            return replacement._begin(settings)
        if changed and (self.model.exists() or self.can_resume):
            raise InputError(
                f"{self.path} holds a run that differs in {some_of(changed)}. Choose another --out, or add --overwrite."
            )
        return self._begin(settings)

    def _differences(self, settings: Mapping[str, object]) -> list[str]:
        if not self._settings.exists():
            return []
        stored = json.loads(self._settings.read_bytes())
        if "objective" not in stored:
            raise InputError(f"{self._settings} is not a run's. Choose a new --out.")
        return [name for name in {**stored, **settings} if stored.get(name) != settings.get(name)]

    def _begin(self, settings: Mapping[str, object]) -> "RunFolder":
        """Keeps only what this run can carry on from."""
        if self._differences(settings):
            self._clear()
        elif self._summary.exists() and self.summary is None:
            logger.warning("%s is missing or damaged, so the run starts again.", self.model)
            self._clear()
        self.path.mkdir(exist_ok=True)
        write_text(self._settings, json.dumps(settings, indent=1))
        return self

    def _clear(self) -> None:
        """Removes all but the model and the settings, which only new ones replace."""
        for path in (self._summary, self._checkpoint, self._history, self._curves, self.logs):
            remove(path)

    def _adopt(self, replacement: "RunFolder") -> None:
        """Copies, so that the replacement stays whole and the next command can repeat this after a kill."""
        self._clear()
        files = [replacement.model, replacement._settings, replacement._history, replacement._curves]
        for file in [*files, *replacement.logs.glob("*/*"), replacement._summary]:
            copy = self.path.joinpath(*file.parts[len(replacement.path.parts) :])
            copy.parent.mkdir(parents=True, exist_ok=True)
            with replacing(copy) as temporary:
                temporary.write_bytes(file.read_bytes())
        remove(replacement._summary)
        remove(replacement.path)

    @property
    def summary(self) -> Logs | None:
        """The kept epoch's logs, once the run has finished and as long as its model is whole."""
        return json.loads(self._summary.read_bytes()) if self._summary.exists() and _is_whole(self.model) else None

    @property
    def can_resume(self) -> bool:
        return self._checkpoint.exists()

    def save(self, model: keras.Model, history: list[Logs]) -> None:
        with replacing(self._checkpoint) as temporary:
            np.savez(temporary, *(variable.numpy() for variable in training_state(model)), history=json.dumps(history))
        self._write_history(history)

    def restore(self, model: keras.Model) -> list[Logs]:
        """Puts back the weights, the optimizer and the random state, and returns the history."""
        try:
            with np.load(local_copy(self._checkpoint), allow_pickle=False) as stored:
                for number, variable in enumerate(training_state(model)):
                    variable.assign(stored[f"arr_{number}"])
                history = json.loads(stored["history"].item())
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
            raise InputError(f"{self._checkpoint} is damaged. Delete it to start the run again.") from error
        if _is_whole(self.model):
            return history
        logger.warning("%s is missing or damaged, so the latest epoch takes its place.", self.model)
        self.save(model, history[-1:])  # no earlier epoch can be the best any more
        model.save_for_use(self.model)
        return history[-1:]

    def finish(self, history: list[Logs], margin: float = 0.0, **further: object) -> None:
        """The summary has the kept epoch's logs, and `further`."""
        self._write_history(history)
        with replacing(self._curves) as temporary:
            draw_curves(history, temporary)
        write_text(self._summary, json.dumps(best_of(history, margin) | further, indent=1))
        remove(self._checkpoint)
        if self._replaces:
            self._replaces._adopt(self)

    def _write_history(self, history: list[Logs]) -> None:
        write_text(self._history, json.dumps(history, indent=1))


def _is_whole(archive: Path) -> bool:
    try:
        with zipfile.ZipFile(local_copy(archive)) as members:
            return members.testzip() is None
    except (InputError, FileNotFoundError, zipfile.BadZipFile, zlib.error, EOFError):
        return False


def noise_margin(validation_photos: int) -> float:
    """The lead in CIDEr that an earlier epoch needs over a later one, whose learning rate has fallen further.

    A lead is worth less the noisier it is, so the margin follows the variance of the score.
    """
    return MARGIN_FOR_ONE_PHOTO / max(1, validation_photos)


def best_of(history: list[Logs], margin: float = 0.0) -> Logs:
    """The latest epoch whose validation CIDEr is within `margin` of the best, and not below the starting model's.

    With a margin of `LAST`, it is the last epoch, however it scored.
    """
    if margin == LAST:
        return history[-1]
    scores = {logs["epoch"]: logs.get(MONITOR, 0) for logs in history}
    least = max(max(scores.values()) - margin, scores.get(0, 0))
    return next(logs for logs in reversed(history) if logs.get(MONITOR, 0) >= least)


def is_stale(history: list[Logs], patience: int, margin: float = 0.0) -> bool:
    return bool(history) and history[-1]["epoch"] - best_of(history, margin)["epoch"] >= patience


class BestCheckpoint(keras.callbacks.Callback):
    """After each epoch: keeps the best model, saves a checkpoint, and stops a run that no longer improves."""

    def __init__(self, folder: RunFolder, history: list[Logs], patience: int, margin: float) -> None:
        super().__init__()
        self._folder, self._history, self._patience, self._margin = folder, history, patience, margin

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.keep(self.model, {"epoch": epoch + 1} | logs)
        self.model.stop_training = is_stale(self._history, self._patience, self._margin)

    def keep(self, model: keras.Model, logs: Logs, scored: keras.Model | None = None) -> None:
        """`scored` is the model that the logs are of, if that is not the one in training."""
        if not all(np.isfinite(weight).all() for weight in model.get_weights()):  # no loss has seen the last update
            raise InputError(DIVERGED)
        self._history.append(logs)
        if best_of(self._history, self._margin) is logs:
            (scored or model).save_for_use(self._folder.model)
        self._folder.save(model, self._history)


def training_state(model: keras.Model) -> list[keras.Variable]:
    return [*model.variables, *model.optimizer.variables]
