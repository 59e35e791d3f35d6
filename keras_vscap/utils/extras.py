"""Imports what only an extra installs."""

import importlib
from types import ModuleType

from tfrecords_tools.errors import InputError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"This needs {error.name}. Install it with: pip install 'keras-vscap[{extra}]'") from error
