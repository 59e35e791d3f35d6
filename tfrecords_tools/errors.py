"""The one error that users can fix themselves."""

from collections.abc import Iterable


class InputError(ValueError):
    """A file, folder or setting cannot be used. The message names the cause and what to do."""


def some_of(items: Iterable[object], limit: int = 5) -> str:
    """Names the first few items for a message, and counts the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
