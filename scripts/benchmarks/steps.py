"""Times training and decoding through `model.fit` and the real input pipeline, on generated data.

python scripts/benchmarks/steps.py [--peer CHECKOUT --peer-cider CHECKOUT --peer-python PYTHON]

The peer is ImageCaptioning.pytorch. Given checkouts of it and of its scorer, the same run times it too.
"""

import argparse
import json
import subprocess
import tempfile
import time
import timeit
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from keras_vscap import VSLSTM, CaptionDataset, CiderD, SelfCritical
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.training.optimizer import FusedAdam
from tfrecords_tools.captions import Caption
from tfrecords_tools.records import Regions
from tfrecords_tools.writing import write_dataset

WORDS, REGIONS, FEATURE_SIZE, MAX_LENGTH = 10_000, 36, 2048, 16  # COCO's shape
PEER_SIZES = {"hidden_size": 512, "embedding_size": 512, "region_size": 512, "attention_size": 512}


class RandomFeatures:
    photos = None

    def __init__(self, size):
        self.description = {"identity": "random", "feature_size": size}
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


def median_ms(function, repeats):
    function()
    return 1000 * float(np.median(timeit.repeat(function, number=1, repeat=repeats)))


def step_ms(model, batches, objective=None, steps=10):
    """The median time from the end of one step to the end of the next."""
    stamps = []
    clock = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: stamps.append(time.perf_counter()))
    model.compile(FusedAdam(1e-6, global_clipnorm=1.0), objective)
    model.fit(batches.take(steps + 2), callbacks=[clock], shuffle=False, verbose=0)
    return 1000 * float(np.median(np.diff(stamps[1:])))


def our_times(data, sizes):
    """The model is untrained, so samples and beams run to the length limit, as the peer's do."""
    model, cider = VSLSTM(data.schema, **sizes), CiderD(data.reference_ids())
    batch, square = next(iter(data.batches("train", 50))), tf.random.normal([2048, 2048])
    one = {name: batch[name][:1] for name in ("regions", "mask")}
    reward, candidates = tf.function(lambda ours, theirs: cider.against(theirs)(ours)), tf.roll(batch["captions"], 1, 0)
    candidates, beam = tf.concat([candidates, batch["captions"][:, :1]], axis=1), DecodingOptions(beam=3)
    return {
        "2048³ float32 product": median_ms(lambda: square @ square, 10),
        "XE step, 50 images": step_ms(model, data.batches("train", 50), steps=6),
        "XE step, 10 images": step_ms(model, data.batches("train", 10)),
        "SCST step, 10 images × 5 samples": step_ms(model, data.batches("train", 10), SelfCritical(cider)),
        "CIDEr-D reward, 300 captions": median_ms(lambda: reward(candidates, batch["captions"]), 20),
        "Beam 3, 1 image": median_ms(lambda: model.generate(one, beam), 10),
        "Beam 3, 50 images": median_ms(lambda: model.generate(batch, beam), 3),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--peer", "--peer-cider", "--peer-python"):
        parser.add_argument(name)
    parser.add_argument("--default-sizes", action="store_true", help="our default sizes, in place of the peer's")
    arguments, captions, theirs = parser.parse_args(), generated_captions(1000), {}
    with tempfile.TemporaryDirectory() as folder:
        ours = our_times(generated_dataset(folder, captions), {} if arguments.default_sizes else PEER_SIZES)
    if arguments.peer:
        command = [arguments.peer_python, Path(__file__).with_name("peer.py"), arguments.peer, arguments.peer_cider]
        theirs = json.loads(subprocess.check_output(command, input=json.dumps([c.tolist() for c in captions]).encode()))
    for work in ours | theirs:
        cells = [f"{times[work]:,.1f} ms" if work in times else "" for times in (ours, theirs)]
        ratio = f"{theirs[work] / ours[work]:.1f}×" if work in ours and work in theirs else ""
        print("|", " | ".join([work, *cells, ratio]), "|")


if __name__ == "__main__":
    main()
