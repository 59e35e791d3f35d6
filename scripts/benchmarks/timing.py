"""What every part of the benchmark shares."""

import statistics
import timeit
from typing import NamedTuple


class Row(NamedTuple):
    work: str  # the peer's time for it has the same name
    ours: float
    unit: str = "ms"
    note: str = ""
    peer: float | None = None


def median_ms(function, repeats):
    function()
    return 1000 * statistics.median(timeit.repeat(function, number=1, repeat=repeats))
