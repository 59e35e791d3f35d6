"""Reads a web export's model, which is stored in parts since many hosts refuse a large file."""

import atexit
import hashlib
import json
import re
import tempfile
from functools import cache
from pathlib import Path

from tfrecords_tools.errors import InputError

SITE_MANIFEST = "export.json"
MODEL_PART = re.compile(r"model-\d+\.bin|model\.tflite")  # the latter is a whole model in one part


def is_site(folder: Path) -> bool:
    return (folder / SITE_MANIFEST).is_file() and bool(model_parts(folder))


def model_parts(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if MODEL_PART.fullmatch(path.name)]


def manifest_entry(content: bytes) -> dict[str, int | str]:
    return {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}


def joined_model(folder: Path) -> Path:
    """The whole TFLite file, in a temporary folder that lasts as long as the process."""
    return _join(folder.resolve(), (folder / SITE_MANIFEST).read_bytes())


@cache  # one command looks for its model several times, and a new export has another manifest
def _join(folder: Path, manifest: bytes) -> Path:
    try:
        entries = {name: entry for name, entry in json.loads(manifest)["files"].items() if MODEL_PART.fullmatch(name)}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / SITE_MANIFEST} is damaged, or is not a web export's. Export again.") from error
    temporary = tempfile.TemporaryDirectory()
    atexit.register(temporary.cleanup)
    model = Path(temporary.name, f"{folder.name}.tflite")
    with model.open("wb") as file:
        for name, entry in entries.items():
            part = folder / name
            content = part.read_bytes() if part.is_file() else b""
            if manifest_entry(content) != entry:
                raise InputError(f"{part} is missing, damaged, or from another export. Copy the whole folder again.")
            file.write(content)
    return model
