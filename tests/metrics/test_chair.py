import json

import numpy as np
import pytest
import tensorflow as tf

from keras_vscap.metrics.chair import WORD_LIST, chair, objects_in
from keras_vscap.metrics.rewards import Grounded
from keras_vscap.text.vocabulary import TextSettings, Vocabulary
from tfrecords_tools.errors import InputError


@pytest.mark.parametrize(
    ("caption", "objects"),
    [
        ("Two men's puppies eat hot dogs.", {"person", "dog", "hot dog"}),
        ("A baby zebra near a passenger train", {"zebra", "train"}),
        ("A baby with a teddy bear at a bus stop", {"person", "teddy bear"}),
        ("A carpet, a cupboard and a man-made lake", set()),
    ],
)
def test_objects_are_found_under_their_other_names(caption, objects):
    assert objects_in(caption) == objects


def test_an_object_is_there_if_the_labels_or_the_references_have_it():
    results = {"a": "A woman with a dog and a kite", "b": "A cat on a sofa"}
    references = {"a": ["Someone walks a puppy"], "b": ["A kitten"]}
    assert chair(results, references, {"a": ["person"], "b": ["couch"]}) == {"CHAIRs": 50, "CHAIRi": 20}
    with pytest.raises(InputError, match="no labelled objects for b"):
        chair(results, references, {"a": []})


def test_the_list_has_cocos_80_objects(shared):
    listed = {line.partition(":")[0] for line in WORD_LIST.read_text().splitlines()} - {""}
    labels = json.loads((shared / "coco/objects.json").read_bytes())
    assert len(listed) == 80 and listed >= {name for names in labels.values() for name in names}


def test_the_command(vscap, tmp_path):
    (tmp_path / "results.csv").write_text("image,caption\na.jpg,A dog and a cat\nb.jpg,A bus")
    (tmp_path / "references.csv").write_text("image,caption\na.jpg,A pet\nb.jpg,A red bus")
    (tmp_path / "objects.json").write_text('{"a.jpg": ["dog"], "b.jpg": []}')
    files = (tmp_path / "results.csv", tmp_path / "references.csv", "--objects", tmp_path / "objects.json")
    assert json.loads(vscap("score", *files, "--json", "--no-meteor")[1])["CHAIRs"] == 50
    (tmp_path / "objects.json").write_text('{"a.jpg": ["unicorn"], "b.jpg": []}')
    assert "not among COCO's 80: unicorn" in vscap("score", *files)[2]


def test_the_reward_counts_invented_objects_by_the_references_it_can_trust():
    vocabulary = Vocabulary.learn(["a hot dog cat puppy"], TextSettings(max_length=9))

    def ids(captions):
        return vocabulary.words(vocabulary.encode_groups(tf.ragged.constant(captions)))

    reward_fn = Grounded(vocabulary.ids).against(ids([["a puppy"] * 5, ["a cat"]]))
    rewards = reward_fn(ids([["a dog", "a hot dog a cat"], ["a cat", "a dog"]]))
    np.testing.assert_allclose(rewards, [[0, -2], [0, -0.2]])
