"""One image as a `tf.train.Example`. Only writers import this, since `official` is slow to load."""

import numpy as np
import tensorflow as tf

# Never import this later, beside working threads: while it loads, it breaks relative imports for them all.
from official.vision.data.tfrecord_lib import convert_to_feature

from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import Entry
from tfrecords_tools.records import STORED_TYPE, Regions, rounded


def serialize(entry: Entry, regions: Regions) -> bytes:
    if not np.abs(regions.vectors).max() <= np.finfo(STORED_TYPE).max:  # false for NaN too
        raise InputError("its features are not finite in float16")
    fields = {
        "image": [entry.image.encode()],
        "captions": [caption.encode() for caption in entry.captions],
        "styles": [style.encode() for style in entry.styles],
        "regions": [rounded(regions.vectors).tobytes()],
        "boxes": [regions.boxes.astype("<f4").tobytes()],
    }
    features = {name: convert_to_feature(values, "bytes_list") for name, values in fields.items()}
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString(deterministic=True)


def stored_regions(record: bytes) -> Regions:
    fields = tf.train.Example.FromString(record).features.feature
    boxes = np.frombuffer(fields["boxes"].bytes_list.value[0], "<f4").reshape(-1, 4)
    return Regions(np.frombuffer(fields["regions"].bytes_list.value[0], STORED_TYPE).reshape(len(boxes), -1), boxes)
