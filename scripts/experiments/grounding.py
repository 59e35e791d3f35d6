"""How often a model looks at the object that it names.

python scripts/experiments/grounding.py PHOTOS MODEL DATA [MODEL DATA ...]

A word counts if it names a class that the detector found in the photo. A region is on the object if at least half of it
lies inside a box of that class. The boxes are the detector's, so they are model-labelled.
"""

import argparse
from functools import cache

import numpy as np
import tensorflow as tf

import keras_vscap
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.decoding.outputs import by_image, read_trace
from keras_vscap.vision.objects import DetectedObjects
from keras_vscap.vision.regions import most_attended
from keras_vscap.vision.weights import Pretrained
from keras_vscap.workflows.preparing import DEFAULT_BOXES, DEFAULT_DETECTOR
from tfrecords_tools.matching import PhotoFolder
from tfrecords_tools.photos import load_photo

SURE = 0.7
PEOPLE = "man men woman women boy boys girl girls child children kid kids people baby toddler lady guy player players"
CLASS_OF = dict.fromkeys(PEOPLE.split(), "person") | {"bike": "bicycle", "ball": "sports ball", "puppy": "dog"}


def object_finder(folder):
    detector, photos = DetectedObjects(Pretrained.find(DEFAULT_DETECTOR), DEFAULT_BOXES), PhotoFolder(folder)
    detect = tf.function(detector.detect)

    @cache
    def objects(image):
        found = detect(load_photo(photos.locate(image), 224)[None].astype(np.float32))
        rows = zip(*(part[0].numpy() for part in found), strict=True)
        return [(detector.class_names[kind], box) for box, confidence, kind in rows if confidence > SURE]

    return objects


def is_on(regions, boxes):
    """For each of [regions, 4], against [boxes, 4]."""
    sides = np.minimum(regions[:, None, 2:], boxes[:, 2:]) - np.maximum(regions[:, None, :2], boxes[:, :2])
    return sides.clip(0).prod(2).max(1) >= (regions[:, 2:] - regions[:, :2]).prod(1) / 2


def outcomes(model, data, objects, batches):
    """For each noun: whether it is a person, and whether the attended, a random and the central region are on it."""
    search = tf.function(lambda features: model.search(features, DecodingOptions(), notes=True), autograph=False)
    for batch in keras_vscap.CaptionDataset(data, schema=model.schema).features("test").take(batches):
        found = tf.nest.map_structure(np.asarray, search({name: batch[name] for name in ("regions", "mask")}))
        traces = [read_trace(outputs, ()) for outputs in by_image(found)]
        parts = (batch[name].numpy() for name in ("image", "boxes", "mask"))
        for trace, image, regions, mask in zip(traces, *parts, strict=True):
            regions = regions[mask][1:]  # the whole photo is no candidate
            for text, region in zip(trace.words, most_attended(trace.attention).numpy(), strict=True):
                word = text.lower().strip(",")
                names = (CLASS_OF.get(word), word, word.removesuffix("s"))
                if len(regions) and (boxes := [box for name, box in objects(image.decode()) if name in names]):
                    on = is_on(regions, np.array(boxes))
                    distances = np.abs((regions[:, :2] + regions[:, 2:]) / 2 - 0.5).sum(1)
                    central = np.isclose(distances, distances.min(), atol=1e-4)
                    yield "person" in names, on[region - 1], on.mean(), on[central].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("pairs", nargs="+", metavar="MODEL DATA")
    parser.add_argument("--hundreds", type=int, default=5, help="of test photos")
    arguments = parser.parse_args()
    objects = object_finder(arguments.photos)
    print("| Model | Nouns | Count | Most attended | Random region | Central region |")
    for model, data in zip(arguments.pairs[::2], arguments.pairs[1::2], strict=True):
        rows = np.array(list(outcomes(keras_vscap.load_model(model), data, objects, arguments.hundreds)))
        for name, part in {"all": rows, "not people": rows[rows[:, 0] == 0]}.items():
            print(f"| {model} | {name} | {len(part)} |", " | ".join(f"{rate:.0%}" for rate in part[:, 1:].mean(0)), "|")


if __name__ == "__main__":
    main()
