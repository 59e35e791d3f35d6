"""What the three runtimes share."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

import numpy as np

from keras_vscap.decoding.options import Candidate, DecodingOptions
from keras_vscap.runtime.base import PhotoCaptioner
from keras_vscap.vision.description import EncoderDescription
from tfrecords_tools.errors import InputError, some_of
from tfrecords_tools.manifest import Manifest
from tfrecords_tools.photos import Photo, load_photo

FORMAT_VERSION = 1
DESCRIPTION_KEY = "keras_vscap"


class ExportedCaptioner(PhotoCaptioner):
    def __init__(self, path: Path) -> None:
        self.source = path
        self.library()
        try:
            self.description = json.loads(self.open(path))
            version = self.description["format_version"]
        except InputError:
            raise
        except Exception as error:  # each runtime has errors of its own
            raise InputError(f"{path} is not a keras-vscap export, or it is damaged.") from error
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has export format {version}, which is too new. Upgrade keras-vscap.")

    @staticmethod
    def recognizes(path: Path) -> bool:
        raise NotImplementedError

    @staticmethod
    def library() -> ModuleType:
        raise NotImplementedError

    def open(self, path: Path) -> str | bytes:
        """Loads the model, and returns the JSON that describes it."""
        raise NotImplementedError

    def run(self, **inputs: np.ndarray) -> Candidate:
        """The caption of a batch of one."""
        raise NotImplementedError

    @property
    def encoder_description(self) -> EncoderDescription:
        return EncoderDescription.from_config(self.description["encoder"])

    def candidates(self, photos: Sequence[Photo], **options: object) -> Iterator[list[Candidate] | InputError]:
        self.check_request("image", options)
        for photo in photos:
            try:
                pixels = load_photo(photo, self.description["encoder"]["image_size"])
            except InputError as error:
                yield error
            else:
                yield [self.run(image=pixels[None])]

    def caption_features(self, regions: np.ndarray, mask: np.ndarray | None = None, **options: object) -> list[str]:
        """For a decoder-only export: `regions` is [images, regions, size], and `mask` [images, regions]."""
        self.check_request("features", options)
        count, size = self.description["region_count"], self.description["encoder"]["feature_size"]
        if regions.ndim != 3 or regions.shape[1] > count or regions.shape[2] != size:
            raise InputError(f"Regions must be [images, at most {count}, {size}], not {list(regions.shape)}.")
        missing = (0, count - regions.shape[1])
        mask = np.pad(np.ones(regions.shape[:2], bool) if mask is None else mask, [(0, 0), missing])
        regions = np.pad(regions.astype(np.float32), [(0, 0), missing, (0, 0)])
        return [self.run(regions=one[None], mask=kept[None]).text for one, kept in zip(regions, mask, strict=True)]

    def caption_split(self, manifest: Manifest, split: str, **options: object) -> dict[str, str]:
        if self.description["input"] == "image":
            return super().caption_split(manifest, split, **options)
        from tfrecords_tools.pipeline import read_batches  # reading records takes TensorFlow

        manifest.check_features(self.description["encoder"])
        captions: dict[str, str] = {}
        for batch in read_batches(manifest, split, 100, dict):
            texts = self.caption_features(batch["regions"].numpy(), batch["mask"].numpy(), **options)
            captions.update(zip(map(bytes.decode, batch["image"].numpy()), texts, strict=True))
        return captions

    def check_request(self, kind: str, options: dict[str, object]) -> None:
        if self.description["input"] != kind:
            raise InputError(f"{self.source} was exported to take {self.description['input']} input, not {kind}.")
        usual, asked = DecodingOptions().described(), DecodingOptions.of(options).described()
        for name in options:
            value = self.description["decoding"].get(name, usual[name])
            value = tuple(value) if isinstance(value, list) else value
            if value != asked[name]:
                if name == "names":
                    raise InputError(f"{self.source} was not exported with these names. Export it again with them.")
                value = some_of(value) if isinstance(value, tuple) else value
                shown = f"no {name}" if value == "" else f"{name}={value}"
                raise InputError(f"{self.source} was exported with {shown}. Export it again to change that.")


def file_start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(32)
