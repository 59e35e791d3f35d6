"""Pictures to try an export on, when the user gives none."""

import numpy as np
from PIL import Image

PROBE_SIZE = (320, 240)


def probe_photos(count: int) -> list[Image.Image]:
    """Seeded fields of colour, from smooth to busy."""
    random = np.random.default_rng(0)
    colours = (random.integers(0, 256, (2 + number, 2 + number, 3), np.uint8) for number in range(count))
    return [Image.fromarray(field).resize(PROBE_SIZE, Image.Resampling.BICUBIC) for field in colours]
