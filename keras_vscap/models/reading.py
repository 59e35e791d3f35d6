"""Builds a model of a known class from its file."""

import zipfile
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfrecords_tools.errors import InputError


def read_model(family: type[keras.Model], config: dict[str, Any], path: Path, dtype: str = "float32") -> keras.Model:
    try:
        _check_size(family, config, path)
        model = family.from_config(config | {"dtype": dtype})
        model.load_weights(path)
    except (zipfile.BadZipFile, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {str(error).splitlines()[0]}") from error
    return model


def _check_size(family: type[keras.Model], config: dict[str, Any], path: Path) -> None:
    """A model in a graph takes no memory, so settings that the file's weights cannot fill cost none."""
    with tf.Graph().as_default():
        count = family.from_config(config).count_params()
    if count > path.stat().st_size:
        raise ValueError(f"its settings need {count:,} weights, which it does not hold")
