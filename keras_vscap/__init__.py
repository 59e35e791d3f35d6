"""Train an image captioner and ship it as one file."""

import types

import lazy_loader
import wrapt

# Each name in __init__.pyi loads on first use, and TensorFlow with it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


@wrapt.when_imported("keras")
def _register_stand_ins(keras: types.ModuleType) -> None:
    """Keras finds a saved class only in its registry. A stand-in there imports the class, which takes its place."""
    for name in filter(lambda name: name[0].isupper(), __all__):
        # A class like the registry's others, which KerasHub puts in a set.
        stand_in = type(name, (), {"from_config": lambda config, name=name: __getattr__(name).from_config(config)})
        keras.saving.get_custom_objects().setdefault(f"keras_vscap>{name}", stand_in)
