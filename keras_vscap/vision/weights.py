"""Finds safetensors weights on the model hub or in a folder. Nothing here can run code from them."""

import errno
import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfrecords_tools.errors import InputError

CONFIG_NAME, PREPROCESSOR_NAME, WEIGHTS_NAME = "config.json", "preprocessor_config.json", "model.safetensors"
HUB_SCHEME = "hf://"

# name -> repository and revision. Revisions are fixed so that a name always means the same features.
HUB_MODELS = {
    "dinov2-small": ("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
    "siglip-base": ("google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"),
    "siglip2-base": ("google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"),
    "resnet50": ("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
    "detr-resnet50": ("facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"),
}


class NoSafetensorsError(InputError):
    """The name leads to no weights, or to some in Keras's own format, whose configuration can name code."""


@dataclass(frozen=True)
class Pretrained:
    name: str  # a key of HUB_MODELS, hf://owner/name, or a folder
    revision: str | None
    folder: Path
    config: dict[str, Any]
    checksum: str

    @classmethod
    def find(cls, name: str, revision: str | None = None) -> "Pretrained":
        if name in HUB_MODELS or name.startswith(HUB_SCHEME):
            repository, pinned = HUB_MODELS.get(name, (name.removeprefix(HUB_SCHEME), None))
            folder = _download(repository, CONFIG_NAME, revision or pinned).parent
            revision, config = folder.name, _read_config(folder)  # the cache names each folder after its commit
            _download(repository, WEIGHTS_NAME, revision)
            if not pinned and "model_type" in config:
                with suppress(InputError):  # not every model has one
                    _download(repository, PREPROCESSOR_NAME, revision)
        elif all((Path(name) / file).is_file() for file in (CONFIG_NAME, WEIGHTS_NAME)):
            folder = Path(name).resolve()
            name, revision, config = str(folder), None, _read_config(folder)
        else:
            raise NoSafetensorsError(
                f"{name!r} is not one of {', '.join(HUB_MODELS)}, nor {HUB_SCHEME}OWNER/NAME, nor a KerasHub preset, "
                f"nor a folder with {CONFIG_NAME} and {WEIGHTS_NAME}."
            )
        with (folder / WEIGHTS_NAME).open("rb") as weights:
            checksum = hashlib.file_digest(weights, "sha256").hexdigest()
        return cls(name, revision, folder, config, checksum)


def _read_config(folder: Path) -> dict[str, Any]:
    try:
        config = dict(json.loads((folder / CONFIG_NAME).read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder / CONFIG_NAME} is damaged. Replace it with a whole copy.") from error
    if "registered_name" in config:  # by which KerasHub knows its own format
        raise NoSafetensorsError(f"{folder} is in Keras's own format. Give weights in {WEIGHTS_NAME}.")
    return config


def _download(repository: str, file: str, revision: str | None) -> Path:
    """With a full revision, a cached file is found without the network."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import constants, hf_hub_download

    try:
        return Path(hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # the client's errors share no base class
        if isinstance(error, OSError) and (error.filename or error.errno in (errno.ENOSPC, errno.EDQUOT)):
            raise InputError(
                f"Cannot keep {repository} in the cache folder {constants.HF_HUB_CACHE}: {error.strerror}. "
                "Set HF_HUB_CACHE to a folder that can be written, and has room."
            ) from error
        raise InputError(
            f"Cannot download {repository}'s {file} from the model hub ({type(error).__name__}). Check the connection "
            f"and the name, or name a local folder with its {CONFIG_NAME} and {WEIGHTS_NAME}."
        ) from error
