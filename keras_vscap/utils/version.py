"""Reading the package's metadata is slow, so it has a module that loads only when asked for."""

from importlib import metadata

__version__ = metadata.version("keras-vscap")
