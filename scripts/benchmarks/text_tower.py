"""What merging the text tower's padding saves and costs: `python -m scripts.benchmarks.text_tower DATA`."""

import sys
import time

import numpy as np

from keras_vscap import CaptionDataset
from keras_vscap.vision.sentence_map import SentenceMap
from keras_vscap.vision.text_tower import ALIKE, TextTower

PAIRS = 1500


def main(folder: str) -> None:
    data = CaptionDataset(folder)
    batch = next(iter(data.features("train", PAIRS)))
    photos, captions = batch["regions"][:, 0].numpy(), [texts[0].decode() for texts in batch["captions"].to_list()]
    vectors = {}
    for name, alike in {"whole": (), "as used": ALIKE}.items():
        tower = TextTower(expected=PAIRS, alike=alike)
        tower(captions[:1])  # converts it
        started = time.process_time()
        vectors[name] = tower(captions)
        milliseconds = 1000 * (time.process_time() - started) / len(captions)
        cosine = (vectors[name] * vectors["whole"]).sum(axis=1).mean()
        fitted = SentenceMap.fit(data.sources[0].encoder, vectors[name], photos, np.arange(len(photos)))
        print(f"{name}: {milliseconds:.1f} ms, cosine {cosine:.3f}, explained variance {fitted.explained_variance:.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
