"""Train an image captioner and ship it as one file."""

import lazy_loader

# Each name in __init__.pyi loads on first use, and TensorFlow with it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
