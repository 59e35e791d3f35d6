"""Fits the shipped maps from sentences to photos: `python -m scripts.sentence_maps DATA...`.

Each DATA is a set of captioned photos, prepared with a backbone that is to have a map.
"""

import sys

from keras_vscap.vision.sentence_map import SHIPPED_FOLDER
from keras_vscap.vision.text_tower import TextTower
from keras_vscap.workflows.sentences import MAX_PAIRS, fit_map
from tfrecords_tools.manifest import Manifest


def main(folders: list[str]) -> None:
    tower = TextTower(expected=MAX_PAIRS)
    for folder in folders:
        fitted = fit_map(Manifest.read(folder), tower)
        fitted.write(SHIPPED_FOLDER / f"{fitted.encoder.backbone}.npz")
        print(f"{fitted.encoder.backbone}: explained variance {fitted.explained_variance:.3f}")


if __name__ == "__main__":
    main(sys.argv[1:])
