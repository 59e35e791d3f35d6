"""Lists every photo of people, and of no animal, whose caption is given an animal's name.

python -m scripts.experiments.people DATA [DATA ...] [--model MODEL]

What a photo shows is told by its reference captions. They miss some animals, so look at the photos that are listed.
"""

import argparse
from collections import Counter

import numpy as np
import tensorflow as tf

import keras_vscap
from keras_vscap.decoding.naming import choose_name
from keras_vscap.metrics.chair import objects_in
from keras_vscap.text import as_text
from keras_vscap.text.names import ANIMAL_ROLES, NUMBERS, ROLES
from tfrecords_tools.manifest import SPLITS

OTHER_ANIMAL_WORDS = {"animal", "animals", "pet", "pets", "fish", "cattle", "puppies", "livestock"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--model", default="default")
    arguments = parser.parse_args()
    model, counts = keras_vscap.load_model(arguments.model), Counter()
    animals = {form for name in model.schema.names if name.role in ANIMAL_ROLES for form in (name.text, name.plural)}
    choose = tf.function(
        lambda features: choose_name(model, model.with_attributes(features), {}), [model.schema.feature_signature]
    )
    for data in map(keras_vscap.CaptionDataset, arguments.data):
        for batch in (batch for split in filter(data.count, SPLITS) for batch in data.features(split)):
            chosen = choose({name: batch[name] for name in ("regions", "mask")})
            for row, (slot, captions) in enumerate(zip(chosen.slot.numpy(), batch["captions"].to_list(), strict=True)):
                text = b" ".join(captions).decode().lower()
                words = set(text.replace(".", " ").replace(",", " ").split())
                if "person" not in objects_in(text) or words & (animals | OTHER_ANIMAL_WORDS):
                    continue
                counts["photos of people"] += 1
                counts["with a name"] += int(slot > 0)
                if slot and ROLES[(slot - 1) // len(NUMBERS)] in ANIMAL_ROLES:
                    counts["with an animal's name"] += 1
                    (caption,) = model.generate({name: batch[name][row : row + 1] for name in ("regions", "mask")})
                    name = as_text(chosen.letters[row, 0].numpy().astype(np.uint8))
                    print(
                        batch["image"][row].numpy().decode(), name, caption, captions[0].decode(), sep="\t", flush=True
                    )
    print(dict(counts))


if __name__ == "__main__":
    main()
