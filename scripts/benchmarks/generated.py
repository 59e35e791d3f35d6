"""Generated data of COCO's shape."""

import numpy as np

from keras_vscap import CaptionDataset
from tfrecords_tools.captions import Caption
from tfrecords_tools.records import Regions
from tfrecords_tools.writing import write_dataset

WORDS, REGIONS, FEATURE_SIZE, MAX_LENGTH = 10_000, 36, 2048, 16


class RandomFeatures:
    photos = None

    def __init__(self, size):
        self.description = {"identity": "random", "backbone": "none", "feature_size": size}
        self.description["regions"] = {"kind": "imported", "most": REGIONS - 1}
        self._random = np.random.default_rng(0)

    def digest(self, image, image_id):
        return image

    def regions(self, entries):
        shape = (REGIONS, self.description["feature_size"])
        return (Regions(self._random.random(shape, np.float32), np.zeros((REGIONS, 4))) for _ in entries)


def generated_captions(images):
    """Five for each image, of 10.5 words on average, with Zipf's frequencies."""
    random, weights = np.random.default_rng(0), 1 / np.arange(1, WORDS + 1)
    lengths = np.clip(np.round(random.normal(10.5, 2.4, 5 * images)), 5, MAX_LENGTH).astype(int)
    words = random.choice(WORDS, lengths.sum(), p=weights / weights.sum())
    words[random.choice(len(words), WORDS, replace=False)] = np.arange(WORDS)
    return np.split(words, np.cumsum(lengths)[:-1])


def generated_dataset(folder, captions, size=FEATURE_SIZE):
    rows = [Caption(str(number // 5), " ".join(f"w{word}" for word in words)) for number, words in enumerate(captions)]
    write_dataset(rows, {row.image: "train" for row in rows}, RandomFeatures(size), folder)
    return CaptionDataset(folder, min_count=1, max_length=MAX_LENGTH)
