"""Objectives and rewards as configurations, which a model file can hold without code."""

from typing import Any, Self

import keras


class Storable:
    """For a class whose attributes are its arguments. Register it with Keras too."""

    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))


def is_storable(value: Any) -> bool:
    """Whether it is made only of plain values, and of classes that Keras can find again."""
    if isinstance(value, dict | list | tuple):
        return all(map(is_storable, value.values() if isinstance(value, dict) else value))
    package = type(value).__module__.partition(".")[0]
    if package == "keras" or type(value) in keras.saving.get_custom_objects().values():
        return is_storable(value.get_config())
    return package == "numpy" or isinstance(value, str | int | float | None)
