"""The CRUR decoder takes any context vector. Here a coupled encoder makes one from a query, and it replies."""

import keras
import tensorflow as tf

from keras_vscap import CRUR, CoupledEncoder
from keras_vscap.data.schema import Schema
from keras_vscap.text.vocabulary import TextSettings, Vocabulary
from keras_vscap.vision.description import EncoderDescription

DIALOGUE = {
    "How are you?": "I am fine, thank you.",
    "Where are you?": "I am at home.",
    "Does the dog chase the cat?": "Yes, up the tree.",
    "Does the cat chase the dog?": "No, it sleeps.",
}
SIZE = 32
NO_DROPOUT = {f"{kind}_dropout": 0 for kind in ("embedding", "attribute", "feature", "output")}


class Replier(CRUR):
    def __init__(self, vocabulary):
        schema = Schema(EncoderDescription(identity="queries", feature_size=2 * SIZE), vocabulary)
        sizes = {"embedding_size": SIZE, "context_size": 64, "hidden_size": SIZE}
        # The reader's states lie within ±1, so unlike a photo's features they need no scaling down.
        super().__init__(schema, **sizes, **NO_DROPOUT, whole_photo=False, image_scale=1.0)
        self.reader = CoupledEncoder(SIZE, SIZE)
        self.reader.build((None, None, SIZE))

    def with_features(self, batch):
        """The query's vector stands where a photo's would."""
        query = self.reader(self.embed(batch["query"], training=False), mask=batch["query"] > 0)
        return batch | {"regions": query[:, None], "mask": tf.ones_like(query[:, :1], tf.bool)}


def learn_and_reply():
    keras.utils.set_random_seed(1)
    vocabulary = Vocabulary.learn([*DIALOGUE, *DIALOGUE.values()], TextSettings(punctuation=True))
    queries, replies = (vocabulary.encode(list(texts)).to_tensor() for texts in (DIALOGUE, DIALOGUE.values()))
    model = Replier(vocabulary)
    model.compile(keras.optimizers.Adam(0.01))
    batch = {"query": queries, "captions": replies[:, None]}
    model.fit(tf.data.Dataset.from_tensors(batch).repeat(300), shuffle=False, verbose=0)
    return dict(zip(DIALOGUE, model.generate(batch), strict=True))


if __name__ == "__main__":
    for query, reply in learn_and_reply().items():
        print(query, "→", reply)
