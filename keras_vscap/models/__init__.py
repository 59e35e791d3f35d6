"""The captioners. Importing this registers them for `keras.saving.load_model`."""

from pathlib import Path

from keras_vscap.models.captioner import Captioner
from keras_vscap.models.crur import CRUR
from keras_vscap.models.hadamard import HadamardCaptioner
from keras_vscap.models.reading import read_model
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
    return read_model(family, config, path, dtype)
