"""Finds pretrained weights on the model hub or in a folder."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfrecords_tools.errors import InputError

CONFIG_NAME, WEIGHTS_NAME = "config.json", "model.safetensors"

# name -> repository and revision. Revisions are fixed so that a name always means the same features.
HUB_MODELS = {
    "dinov2-small": ("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
    "siglip-base": ("google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"),
    "siglip2-base": ("google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"),
    "resnet50": ("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
    "detr-resnet50": ("facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"),
}


@dataclass(frozen=True)
class Pretrained:
    name: str  # a key of HUB_MODELS, or a folder
    revision: str | None
    folder: Path
    config: dict[str, Any]
    checksum: str

    @classmethod
    def find(cls, name: str, revision: str | None = None) -> "Pretrained":
        if name in HUB_MODELS:
            repository, default_revision = HUB_MODELS[name]
            revision = revision or default_revision
            folder = _download(repository, revision)
        elif all((Path(name) / file).is_file() for file in (CONFIG_NAME, WEIGHTS_NAME)):
            folder = Path(name).resolve()
            name, revision = str(folder), None
        else:
            raise InputError(
                f"{name!r} is not one of {', '.join(HUB_MODELS)}, nor a folder with {CONFIG_NAME} and {WEIGHTS_NAME}."
            )
        with (folder / WEIGHTS_NAME).open("rb") as weights:
            checksum = hashlib.file_digest(weights, "sha256").hexdigest()
        return cls(name, revision, folder, json.loads((folder / CONFIG_NAME).read_bytes()), checksum)


def _download(repository: str, revision: str) -> Path:
    """With a full revision, cached files are found without the network."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        paths = [hf_hub_download(repository, name, revision=revision) for name in (CONFIG_NAME, WEIGHTS_NAME)]
    except Exception as error:  # the client's errors share no base class
        raise InputError(
            f"Cannot download {repository} from the model hub ({type(error).__name__}). Check the connection, "
            f"or name a local folder with its {CONFIG_NAME} and {WEIGHTS_NAME}."
        ) from error
    return Path(paths[0]).parent
