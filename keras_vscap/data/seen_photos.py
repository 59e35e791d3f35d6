"""Which photos a model has trained on, so that no score counts them."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from tfrecords_tools.manifest import Entry

DIGITS = 12  # of a photo's hash: among a million photos, one in 300 million others is mistaken for one


@dataclass(frozen=True)
class SeenPhotos:
    packed: str = ""  # the start of each photo's hash, in base64

    def including(self, entries: Iterable[Entry]) -> "SeenPhotos":
        prefixes = self._prefixes | {entry.photo[:DIGITS] for entry in entries}
        return SeenPhotos(base64.b64encode(bytes.fromhex("".join(sorted(prefixes)))).decode())

    def __contains__(self, entry: Entry) -> bool:
        return entry.photo[:DIGITS] in self._prefixes

    @cached_property
    def _prefixes(self) -> set[str]:
        return set(base64.b64decode(self.packed).hex(" ", DIGITS // 2).split())
