"""The captioners. Importing this registers them for `keras.saving.load_model`."""

import zipfile
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_vscap.models.captioner import Captioner
from keras_vscap.models.crur import CRUR
from keras_vscap.models.hadamard import HadamardCaptioner
from keras_vscap.models.vs_crur import VSCRUR
from keras_vscap.models.vs_lstm import VSLSTM
from keras_vscap.runtime import model_file
from keras_vscap.training import optimizer  # noqa: F401 - a compiled model's file may name it
from tfrecords_tools.errors import InputError

FAMILIES: dict[str, type[Captioner]] = {
    "vs-lstm": VSLSTM,
    "crur": CRUR,
    "vs-crur": VSCRUR,
    "hadamard": HadamardCaptioner,
}


def load_keras_model(path: Path, dtype: str = "float32") -> Captioner:
    """Builds only one of our own classes, whatever the file names, and runs nothing from it."""
    class_name, config = model_file.read_config(path)
    family = next((family for family in FAMILIES.values() if family.__name__ == class_name), None)
    if family is None:
        raise InputError(f"{path} holds a {class_name}, which is not one of FAMILIES. Import the file that adds it.")
    try:
        _check_size(family, config, path)
        model = family.from_config(config | {"dtype": dtype})
        model.load_weights(path)
    except (zipfile.BadZipFile, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {str(error).splitlines()[0]}") from error
    return model


def _check_size(family: type[Captioner], config: dict[str, Any], path: Path) -> None:
    """A model in a graph takes no memory, so settings that the file's weights cannot fill cost none."""
    with tf.Graph().as_default():
        count = family.from_config(config).count_params()
    if count > path.stat().st_size:
        raise ValueError(f"its settings need {count:,} weights, which it does not hold")
