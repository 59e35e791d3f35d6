"""What training has changed in a backbone. Files keep only that, and the rest stays the pretrained weights."""

import hashlib
import zipfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import keras
import numpy as np
import tensorflow as tf

from tfrecords_tools.errors import InputError
from tfrecords_tools.files import local_copy, replacing

FILE_NAME = "backbone.npz"  # in a data set that a trained backbone encoded


@dataclass(frozen=True)
class TunedWeights:
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # by their place among the backbone's weights

    @cached_property
    def checksum(self) -> str:
        """Empty for an untouched backbone."""
        hashes = {place: tf.fingerprint(array.reshape(1, -1)).numpy() for place, array in self.arrays.items()}
        joined = b"".join(place.encode() + hashes[place].tobytes() for place in sorted(hashes))
        return hashlib.sha256(joined).hexdigest()[:16] if hashes else ""

    def write(self, folder: Path) -> None:
        with replacing(folder / FILE_NAME) as temporary:
            np.savez(temporary, allow_pickle=False, **self.arrays)

    @classmethod
    def read(cls, folder: Path, checksum: str) -> Self:
        damaged = InputError(f"{folder / FILE_NAME} is missing or damaged. Run `vscap prepare` again to repair it.")
        try:
            with np.load(local_copy(folder / FILE_NAME), allow_pickle=False) as stored:
                tuned = cls(dict(stored))
        except (OSError, EOFError, ValueError, zipfile.BadZipFile) as error:
            raise damaged from error
        if tuned.checksum != checksum:
            raise damaged
        return tuned


class Tuning:
    """Reads and sets a backbone's changes. Make it while the backbone is untouched."""

    def __init__(self, backbone: keras.Model) -> None:
        self._backbone = backbone
        self._weights = {str(place): weight for place, weight in enumerate(backbone.weights)}
        # Each shares its variable's memory until that is written to.
        self._pretrained = {place: weight.value.read_value() for place, weight in self._weights.items()}

    def changes(self) -> TunedWeights:
        """LoRA's factors are merged into their kernels, as in Keras's own files."""
        merged = {id(layer.weights[0]): layer.kernel for layer in self._lora_layers()}
        values = {place: merged.get(id(weight), weight.value) for place, weight in self._weights.items()}
        changed = [place for place in values if tf.reduce_any(tf.not_equal(values[place], self._pretrained[place]))]
        return TunedWeights({place: values[place].numpy() for place in changed})

    def assign(self, tuned: TunedWeights) -> None:
        shapes = {place: weight.shape for place, weight in self._weights.items()}
        if any(array.shape != shapes.get(place) for place, array in tuned.arrays.items()):
            raise InputError("The trained weights do not fit this backbone. Give --backbone the original one.")
        for place, weight in self._weights.items():
            weight.assign(tuned.arrays.get(place, self._pretrained[place]))
        for layer in self._lora_layers():
            layer.lora_kernel_b.assign(tf.zeros(layer.lora_kernel_b.shape))

    def _lora_layers(self) -> list[keras.Layer]:
        return [layer for layer in self._backbone._flatten_layers() if getattr(layer, "lora_enabled", False)]
