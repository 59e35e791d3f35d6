"""Typed, checked settings. Each group is a frozen dataclass, checked once when it is made."""

import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self, get_args, get_origin, get_type_hints

from tfrecords_tools.errors import InputError

MAX_SIZE = 2**16  # of a layer
TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def bounded(default: Any, low: float = 0, high: float = math.inf) -> Any:
    return field(default=default, metadata={"bounds": (low, high)})


def size(default: int | None, low: int = 1) -> Any:
    return bounded(default, low, MAX_SIZE)


def share(default: float) -> Any:
    return bounded(default, 0, 0.99)


def added(default: Any, *, before: object, **metadata: object) -> Any:
    """A setting that older stored models lack. `before` is what they did."""
    return field(default=default, metadata={"before": before, **metadata})


@dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        types = get_type_hints(type(self))
        for setting in fields(self):
            value = getattr(self, setting.name)
            if not _fits(value, types[setting.name]):
                raise InputError(f"{setting.name} must be {_describe(types[setting.name])}, not {value!r}.")
            low, high = setting.metadata.get("bounds", (None, None))
            if low is not None and value is not None and not low <= value <= high:
                span = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                raise InputError(f"{setting.name} must be {span}, not {value!r}.")

    @classmethod
    def field_names(cls) -> list[str]:
        return [setting.name for setting in fields(cls)]

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Takes values as they are or as typed on a command line. An unknown name is an error."""
        check_names(values, cls.field_names())
        return cls.among(values)

    @classmethod
    def as_stored(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """A stored model's values, with those that were added since."""
        return {each.name: each.metadata["before"] for each in fields(cls) if "before" in each.metadata} | dict(values)

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        """Like `of`, where the values of other groups are mixed in."""
        types = get_type_hints(cls)
        return cls(**{name: _parse(values[name], types[name]) for name in cls.field_names() if name in values})


def check_names(given: Iterable[str], known: list[str]) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"There are: {', '.join(known)}."
            raise InputError(f"There is no setting {name!r} here. {advice}")


def _parse(value: Any, kind: Any) -> Any:
    if not isinstance(value, str) or kind is Any or get_origin(kind) is tuple:
        return value
    text = value.strip().lower()
    if get_origin(kind) is Literal:
        return text
    if type(None) in get_args(kind):
        is_unset = text in ("none", "auto") and str not in get_args(kind)  # as text, they may be someone's own names
        return None if is_unset else _parse(value, get_args(kind)[0])
    try:
        return TRUTH[text] if kind is bool else kind(value)
    except (KeyError, ValueError):
        return value  # the check names it


def _fits(value: Any, kind: Any) -> bool:
    if kind is Any:
        return True
    if get_origin(kind) is Literal:
        return value in get_args(kind)
    if get_origin(kind) is tuple:
        return isinstance(value, tuple) and all(_fits(item, get_args(kind)[0]) for item in value)
    if get_args(kind):
        return any(_fits(value, option) for option in get_args(kind))
    if isinstance(value, bool):
        return kind is bool
    return isinstance(value, int | float if kind is float else kind)


def _describe(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return "one of " + ", ".join(get_args(kind))
    if get_args(kind):
        return _describe(get_args(kind)[0])
    return {int: "a whole number", float: "a number", bool: "true or false", str: "text"}[kind]
