"""Finds safetensors weights on the model hub or in a folder. Nothing here can run code from them."""

import errno
import hashlib
import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, NamedTuple

import filelock

from tfrecords_tools.errors import InputError

logger = logging.getLogger(__name__)

CONFIG_NAME, PREPROCESSOR_NAME, WEIGHTS_NAME = "config.json", "preprocessor_config.json", "model.safetensors"
HUB_SCHEME = "hf://"
IMAGE_TOWER, TEXT_TOWER = "vision_model", "text_model"  # how the names of SigLIP's tensors start
CHUNK_BYTES = 2**24
NAFLEX_TYPES = ("siglip2", "siglip2_vision_model")  # SigLIP 2's other checkpoints have the type "siglip"


class HubModel(NamedTuple):
    """The revision is fixed so that a name always means the same features."""

    repository: str
    revision: str | None = None
    checksum: str = ""  # of the whole weights file
    towers: Mapping[str, str] = {}  # the checksum of each part that can be downloaded alone


HUB_MODELS = {
    "dinov2-small": HubModel(
        repository="facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        checksum="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "siglip-base": HubModel(
        repository="google/siglip-base-patch16-224",
        revision="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        checksum="2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
        towers={
            IMAGE_TOWER: "0bcac20ea6bb5e64f6ce20416075900cab6525258d82b636ca7f52e8f2e07a85",
            TEXT_TOWER: "14411f12c0d2cb68272fb38d98c3d53741b8101565f4cc739e7476b345805e90",
        },
    ),
    "siglip2-base": HubModel(
        repository="google/siglip2-base-patch16-224",
        revision="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        checksum="612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
        towers={
            IMAGE_TOWER: "fd50e27040d400ab07dec33a7c20ca79473a86bd7c6a2816774bd90120838c25",
            TEXT_TOWER: "ca4408160ff120ed2babca7f782df191512c68649896c12966bc99044399e297",
        },
    ),
    "resnet50": HubModel(
        repository="timm/resnet50.a1_in1k",
        revision="767268603ca0cb0bfe326fa87277f19c419566ef",
        checksum="773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
    "detr-resnet50": HubModel(
        repository="facebook/detr-resnet-50",
        revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
        checksum="830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    ),
}


class NoSafetensorsError(InputError):
    """The name leads to no weights, or to some in Keras's own format, whose configuration can name code."""


@dataclass(frozen=True)
class Pretrained:
    name: str  # a key of HUB_MODELS, hf://owner/name, or a folder
    revision: str | None
    folder: Path
    config: dict[str, Any]
    checksum: str  # of the whole weights file, even where `weights` is one tower of it
    weights: Path

    @classmethod
    def find(cls, name: str, revision: str | None = None, *, tower: str = IMAGE_TOWER) -> "Pretrained":
        """Of a model in `HUB_MODELS` that has several towers, only `tower` is downloaded."""
        if name in HUB_MODELS or name.startswith(HUB_SCHEME):
            hub = HUB_MODELS.get(name) or HubModel(name.removeprefix(HUB_SCHEME))
            folder = download(hub.repository, CONFIG_NAME, revision or hub.revision).parent
            revision, config = folder.name, _read_config(folder)  # the cache names each folder after its commit
            if revision == hub.revision and tower in hub.towers and not (folder / WEIGHTS_NAME).is_file():
                return cls(name, revision, folder, config, hub.checksum, _download_tower(hub, tower, folder))
            download(hub.repository, WEIGHTS_NAME, revision)
            if not hub.revision and "model_type" in config:
                with suppress(InputError):  # not every model has one
                    download(hub.repository, PREPROCESSOR_NAME, revision)
        elif all((Path(name) / file).is_file() for file in (CONFIG_NAME, WEIGHTS_NAME)):
            folder = Path(name).resolve()
            name, revision, config = str(folder), None, _read_config(folder)
        else:
            raise NoSafetensorsError(
                f"{name!r} is not one of {', '.join(HUB_MODELS)}, nor {HUB_SCHEME}OWNER/NAME, nor a KerasHub preset, "
                f"nor a folder with {CONFIG_NAME} and {WEIGHTS_NAME}."
            )
        return cls(name, revision, folder, config, checksum_of(folder / WEIGHTS_NAME), folder / WEIGHTS_NAME)


def checksum_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_config(folder: Path) -> dict[str, Any]:
    try:
        config = dict(json.loads((folder / CONFIG_NAME).read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder / CONFIG_NAME} is damaged. Replace it with a whole copy.") from error
    if "registered_name" in config:  # by which KerasHub knows its own format
        raise NoSafetensorsError(f"{folder} is in Keras's own format. Give weights in {WEIGHTS_NAME}.")
    if config.get("model_type") in NAFLEX_TYPES:
        raise InputError(
            "SigLIP 2's NaFlex checkpoints cannot be loaded. Choose one of a fixed picture size, such as siglip2-base."
        )
    return config


def download(repository: str, file: str, revision: str | None) -> Path:
    """With a full revision, a cached file is found without the network."""
    with _hub_client(repository, file) as client:
        return Path(client.hf_hub_download(repository, file, revision=revision))


def _download_tower(hub: HubModel, tower: str, folder: Path) -> Path:
    """Fetches one range of the weights file, and keeps it as a safetensors file in the hub's cache."""
    path = folder / f"{tower}.safetensors"
    if _has_checksum(path, hub.towers[tower]):
        return path
    remote = f"{hub.repository}@{hub.revision}/{WEIGHTS_NAME}"
    unfinished = path.with_suffix(".incomplete")  # outlives an interruption, for the next try to carry on
    with _hub_client(hub.repository, WEIGHTS_NAME) as client, filelock.FileLock(path.with_suffix(".lock")):
        if _has_checksum(path, hub.towers[tower]):  # another command fetched it while this one waited
            return path
        with client.HfFileSystem().open(remote, cache_type="none") as source, unfinished.open("ab") as target:
            copy_tensors(source, target, prefix=f"{tower}.")
        if not _has_checksum(unfinished, hub.towers[tower]):
            unfinished.unlink()
            raise InputError(
                f"What came of {hub.repository} has the wrong checksum. Try again, or get the whole file: "
                f"hf download {hub.repository} {WEIGHTS_NAME} --revision {hub.revision}"
            )
        return unfinished.replace(path)


def _has_checksum(path: Path, checksum: str) -> bool:
    return path.is_file() and checksum_of(path) == checksum


def copy_tensors(source: BinaryIO, target: BinaryIO, *, prefix: str) -> None:
    """From one safetensors file to another, carrying on after what `target` holds already.

    The format sorts tensors by name, so those of a prefix are one range.
    """
    header_size = int.from_bytes(source.read(8), "little")
    tensors = {name: entry for name, entry in json.loads(source.read(header_size)).items() if name.startswith(prefix)}
    start, *_, stop = sorted(offset for entry in tensors.values() for offset in entry["data_offsets"])
    for entry in tensors.values():
        entry["data_offsets"] = [offset - start for offset in entry["data_offsets"]]
    header = json.dumps(tensors, sort_keys=True).encode()
    header += b" " * (-len(header) % 8)  # aligns the tensors
    header = len(header).to_bytes(8, "little") + header
    target.write(header[target.tell() :])

    copied = target.tell() - len(header)
    source.seek(8 + header_size + start + copied)
    _copy_with_progress(source, target, done=copied, total=stop - start)


def _copy_with_progress(source: BinaryIO, target: BinaryIO, *, done: int, total: int) -> None:
    from tqdm import tqdm

    with tqdm(desc="Downloading", initial=done, total=total, unit="B", unit_scale=True, disable=None) as bar:
        for offset in range(done, total, CHUNK_BYTES):
            if bar.disable:  # in a log, where a bar cannot be redrawn
                logger.info("Downloading: %.0f of %.0f MB", offset / 1e6, total / 1e6)
            bar.update(target.write(source.read(min(CHUNK_BYTES, total - offset))))


@contextmanager
def _hub_client(repository: str, file: str) -> Iterator[ModuleType]:
    """The hub's library, with its failures as clear errors."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub
    from huggingface_hub import constants, errors

    try:
        yield huggingface_hub
    except InputError:
        raise
    except errors.GatedRepoError as error:
        raise InputError(
            f"{repository} is gated. Accept its terms on its page of the model hub, then run `hf auth login`."
        ) from error
    except errors.RemoteEntryNotFoundError as error:
        raise InputError(
            f"{repository} has no {file}. Choose a model with a {CONFIG_NAME}, and with all its weights in one "
            f"{WEIGHTS_NAME}: shards and other formats are not read."
        ) from error
    except Exception as error:  # the client's errors share no base class
        if isinstance(error, OSError) and (error.filename or error.errno in (errno.ENOSPC, errno.EDQUOT)):
            raise InputError(
                f"Cannot keep {repository} in the cache folder {constants.HF_HUB_CACHE}: "
                f"{error.strerror}. Set HF_HUB_CACHE to a folder that can be written, and has room."
            ) from error
        raise InputError(
            f"Cannot download {repository}'s {file} from the model hub ({type(error).__name__}). Check the connection "
            f"and the name, or name a local folder with its {CONFIG_NAME} and {WEIGHTS_NAME}."
        ) from error
