"""Draws a small captioned picture set, for a first run and for the tests: python scripts/toy_pictures.py FOLDER"""

import csv
import itertools
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

COLOURS = {"red": (220, 30, 30), "green": (30, 180, 30), "blue": (30, 30, 220), "yellow": (230, 220, 30)}
GROUNDS = {"snow": (245, 245, 245), "coal": (15, 15, 15), "sand": (170, 130, 90)}
SCENES = list(itertools.product(COLOURS, GROUNDS))


def draw(colour, ground, random):
    picture = Image.new("RGB", (int(random.integers(90, 130)), 100), GROUNDS[ground])
    left, top = random.integers(5, 30, 2)
    ImageDraw.Draw(picture).ellipse([left, top, left + 60, top + 60], COLOURS[colour])
    return picture


def write_picture_set(folder, counts=(("train", 72), ("val", 24), ("test", 12)), describe=None):
    """Writes `photos/` and `captions.csv`."""
    describe = describe or (lambda colour, ground: [f"A {colour} ball on {ground}"] * 2)
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    random, rows = np.random.default_rng(0), [("image", "caption", "split")]
    for split, count in counts:
        for number, scene in zip(range(count), itertools.cycle(SCENES)):
            draw(*scene, random).save(folder / "photos" / f"{split}{number}.png")
            rows += [(f"{split}{number}.png", caption, split) for caption in describe(*scene)]
    with (folder / "captions.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder


if __name__ == "__main__":
    write_picture_set(Path(sys.argv[1]))
