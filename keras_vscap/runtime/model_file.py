"""Finds and reads a `.keras` model file, without TensorFlow."""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_vscap.runtime.migration import migrate
from keras_vscap.runtime.site import SITE_MANIFEST, is_site, joined_model, model_parts
from keras_vscap.utils.cache import SHIPPED_FOLDER
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, as_path, is_local

RUN_MODEL, RUN_SETTINGS = "model.keras", "settings.json"
RUN_RECORDS = (RUN_SETTINGS, "history.json", "summary.json", "curves.png", "checkpoint.npz")
MAX_CONFIG_BYTES = 256 * 2**20
PRECISIONS = ("auto", "float32")  # that it can be run in
SHIPPED = {name: SHIPPED_FOLDER / f"{name}.keras" for name in ("default", "mobile")}
EXAMPLE_PHOTO = SHIPPED_FOLDER / "example.jpg"


def locate(model: PathLike) -> Path:
    """A run or a web export stands for its model. A user's own model goes before a shipped one of its name."""
    path = as_path(model)
    if (path / RUN_MODEL).is_file():
        return path / RUN_MODEL
    if is_site(path):
        return joined_model(path)
    if str(model) in SHIPPED and not path.is_file() and not holds_model(path):
        return SHIPPED[str(model)]
    if not path.exists():
        raise InputError(
            f"There is no model at {model}. Give a run folder, a .keras file, an exported model, "
            f"or one of: {', '.join(SHIPPED)}."
        )
    return path


def files_of(model: PathLike) -> Iterator[PathLike]:
    """What no output may replace while this model is in use: itself, its run, a local backbone, the shipped ones."""
    yield from (path := locate(model), *SHIPPED.values())
    if is_site(folder := as_path(model)):
        yield from (folder / SITE_MANIFEST, *model_parts(folder))
    if path.name == RUN_MODEL:
        yield from (path.with_name(name) for name in RUN_RECORDS)
    if path.suffix == ".keras" and is_local(path):
        encoder = read_config(path)[1]["schema"]["encoder"]
        yield from (encoder[part] for part in ("backbone", "detector") if part in encoder)


def is_model(path: Path) -> bool:
    is_shipped = str(path) in SHIPPED and not path.is_file()
    return is_shipped or path.suffix.lower() in (".keras", ".tflite", ".onnx") or holds_model(path) or is_site(path)


def holds_model(folder: Path) -> bool:
    """A run, even one that has kept no model yet, or a SavedModel."""
    return any(any(folder.glob(name)) for name in (RUN_MODEL, RUN_SETTINGS, "saved_model.pb", "[0-9]*/saved_model.pb"))


def read_config(path: Path) -> tuple[str, dict[str, Any]]:
    """The model's class name and its configuration."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open("config.json") as stream:
            stored = json.loads(stream.read(MAX_CONFIG_BYTES))
        return stored["class_name"], migrate(stored["config"])
    except (zipfile.BadZipFile, IsADirectoryError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a keras-vscap model, or it is damaged.") from error
