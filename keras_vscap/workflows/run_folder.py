"""A run's files: the best model, the settings, the history, and what resuming needs."""

import json
import zipfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_vscap.runtime.model_file import RUN_MODEL, RUN_SETTINGS
from keras_vscap.training.callbacks import Logs
from keras_vscap.workflows.curves import draw_curves
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.files import local_copy, remove, replacing, visible_entries, write_text

MONITOR = "val_CIDEr"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / RUN_MODEL
        self.logs = path / "tensorboard"
        self._settings = path / RUN_SETTINGS
        self._history = path / "history.json"
        self._curves = path / "curves.png"
        self._checkpoint = path / "checkpoint.npz"
        self._summary = path / "summary.json"

    def claim(self, settings: dict[str, Any], overwrite: bool) -> None:
        """Starts a run here, or finds this very run here."""
        if not self._settings.exists():
            if present := visible_entries(self.path):
                raise InputError(f"{self.path} holds other files ({some_of(present)}). Choose a new --out.")
        else:
            stored = json.loads(self._settings.read_bytes())
            if "objective" not in stored:
                raise InputError(f"{self._settings} is not a run's. Choose a new --out.")
            changed = [name for name in stored | settings if stored.get(name) != settings.get(name)]
            if overwrite and (changed or self.summary):  # an unfinished run of this very command carries on
                self._clear()
            elif changed and self.model.exists():
                raise InputError(
                    f"{self.path} holds a run that differs in {some_of(changed)}. "
                    "Choose another --out, or add --overwrite."
                )
        write_text(self._settings, json.dumps(settings, indent=1))

    def _clear(self) -> None:
        for path in (self._summary, self._checkpoint, self._history, self._curves, self.model):
            path.unlink(missing_ok=True)
        remove(self.logs)

    @property
    def summary(self) -> Logs | None:
        """The kept epoch's logs, once the run has finished."""
        return json.loads(self._summary.read_bytes()) if self._summary.exists() else None

    @property
    def can_resume(self) -> bool:
        return self._checkpoint.exists()

    def save(self, model: keras.Model, history: list[Logs]) -> None:
        with replacing(self._checkpoint) as draft:
            np.savez(draft, *(variable.numpy() for variable in training_state(model)), history=json.dumps(history))
        self._write_history(history)

    def restore(self, model: keras.Model) -> list[Logs]:
        """Puts back the weights, the optimizer and the random state, and returns the history."""
        try:
            with np.load(local_copy(self._checkpoint), allow_pickle=False) as stored:
                for number, variable in enumerate(training_state(model)):
                    variable.assign(stored[f"arr_{number}"])
                return json.loads(stored["history"].item())
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
            raise InputError(f"{self._checkpoint} is damaged. Delete it to start the run again.") from error

    def finish(self, history: list[Logs]) -> None:
        self._write_history(history)
        with replacing(self._curves) as draft:
            draw_curves(history, draft)
        write_text(self._summary, json.dumps(best_of(history), indent=1))
        self._checkpoint.unlink(missing_ok=True)

    def _write_history(self, history: list[Logs]) -> None:
        write_text(self._history, json.dumps(history, indent=1))


def best_of(history: list[Logs]) -> Logs:
    """The epoch with the best validation CIDEr; the latest among equals, or where there is none."""
    return max(reversed(history), key=lambda logs: logs.get(MONITOR, 0))


def is_stale(history: list[Logs], patience: int) -> bool:
    return bool(history) and history[-1]["epoch"] - best_of(history)["epoch"] >= patience


class BestCheckpoint(keras.callbacks.Callback):
    """After each epoch: keeps the best model, saves a checkpoint, and stops a run that no longer improves."""

    def __init__(self, folder: RunFolder, history: list[Logs], patience: int) -> None:
        super().__init__()
        self._folder, self._history, self._patience = folder, history, patience

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.keep(self.model, {"epoch": epoch + 1} | logs)
        self.model.stop_training = is_stale(self._history, self._patience)

    def keep(self, model: keras.Model, logs: Logs) -> None:
        self._history.append(logs)
        if best_of(self._history) is logs:
            model.save_for_use(self._folder.model)
        self._folder.save(model, self._history)


def training_state(model: keras.Model) -> list[keras.Variable]:
    return [*model.variables, *model.optimizer.variables]
