"""A model learns the name slot from captions, and is then given names that it has never seen."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

import keras_vscap
from keras_vscap.models.extending import extend
from keras_vscap.text import NAME, PLURAL, own_names
from keras_vscap.text.names import NUMBERS, ROLES, everyday_names
from keras_vscap.text.own_names import OwnNames
from keras_vscap.text.vocabulary import TextSettings, Vocabulary
from keras_vscap.training.name_slots import NameSlots
from scripts.toy_pictures import write_picture_set
from tests.conftest import SMALL
from tests.toys import toy_schema
from tfrecords_tools.errors import InputError

THINGS = {"red": "A ball", "green": "An umbrella", "blue": "A bowl", "yellow": "A lamp"}


@pytest.fixture(scope="module")
def things(backbone, tmp_path_factory):
    """A folder with `photos`, `data`, a `run`, and `examples` of red and of blue things on snow."""
    folder = write_picture_set(
        tmp_path_factory.mktemp("things"), describe=lambda colour, ground: [f"{THINGS[colour]} on {ground}"]
    )
    keras_vscap.prepare(folder / "captions.csv", folder / "photos", folder / "data", backbone=backbone, grid=2)
    keras_vscap.train(
        folder / "data", folder / "run", epochs=5, learning_rate=0.02, keep="last", everyday_names=True, **SMALL
    )
    for name, numbers in {"Étoile rouge": (0, 12), "Zorb": (6, 18)}.items():
        (folder / "examples" / name).mkdir(parents=True)
        for number in numbers:
            shutil.copy(folder / f"photos/train{number}.png", folder / "examples" / name)
    return folder


def test_example_photos_name_their_like_and_leave_the_others(vscap, things):
    photos = [things / f"photos/test{number}.png" for number in (0, 6, 4)]
    status, out, _ = vscap("caption", *photos, "--model", things / "run", "--names", things / "examples", "--json")
    rows = list(map(json.loads, out.splitlines()))
    assert status == 0 and [row["caption"] for row in rows] == [
        "An Étoile rouge on snow",
        "A Zorb on snow",
        "An umbrella on coal",
    ]
    assert rows[1]["keywords"][0] == "Zorb"
    explained = keras_vscap.explain(things / "run", photos[0], names=things / "examples")
    assert [word.word for word in explained.words] == ["An", "Étoile rouge", "on", "snow"]


def test_a_fine_tuned_model_keeps_its_names_unless_the_language_changes(things, data, backbone, tmp_path):
    model = keras_vscap.load_model(things / "run")
    tuned, _ = extend(model, data)
    assert tuned.caption([things / "photos/test6.png"], names=things / "examples") == ["A Zorb on snow"]

    write_picture_set(tmp_path, (("train", 36),), lambda colour, ground: [f"Ein {colour}es Ding im {ground}e"])
    keras_vscap.prepare(
        tmp_path / "captions.csv",
        tmp_path / "photos",
        tmp_path / "data",
        backbone=backbone,
        grid=2,
        val_size=0,
        test_size=0,
    )
    assert not extend(model, tmp_path / "data")[0].schema.names


def test_names_that_a_model_cannot_use_are_refused(vscap, things, run, tmp_path):
    (tmp_path / "list.txt").write_text("zorb\n")
    (tmp_path / "blank.txt").write_text("\n \n")
    (tmp_path / "examples/zorb").mkdir(parents=True)
    for model, names, cause in [
        (things / "run", tmp_path / "list.txt", "give a folder with a sub-folder of example photos"),
        (run, things / "examples", "cannot write names that it has not learnt"),
        (things / "run", tmp_path / "blank.txt", "has no names"),
        (things / "run", tmp_path / "examples", "There are no photos in"),
        (things / "run", things / "photos", "has no sub-folders"),
        (things / "run", tmp_path / "absent.txt", "Cannot read"),
    ]:
        status, out, err = vscap("caption", things / "photos/test0.png", "--model", model, "--names", names)
        assert (status, out, len(err.splitlines())) == (1, "", 1) and cause in err


@pytest.mark.parametrize(
    "content",
    [
        "Shih Tzu\nbeagle, tricolour\n柴犬".encode(),
        '\ufeffName,\r\nShih  Tzu,\r\n,\r\n"beagle, tricolour",\r\nshih tzu,\r\n柴犬,\r\n'.encode(),
        "\n Shih Tzu\t\nbeagle, tricolour;\n\n柴犬\n".encode("utf-16"),
    ],
)
def test_a_list_is_read_as_people_save_it(tmp_path, content):
    (tmp_path / "names.csv").write_bytes(content)
    assert OwnNames.of(tmp_path / "names.csv") == OwnNames.of(["Shih Tzu", "beagle, tricolour", "柴犬"])


def test_limits():
    assert len(OwnNames.of(map(str, range(own_names.MAX_NAMES))).texts) == 50_000
    for names, cause in [
        (map(str, range(50_001)), "over the limit of 50,000"),
        (["x" * 129], "128 bytes"),
        (3, "takes a file"),
    ]:
        with pytest.raises(InputError, match=cause):
            OwnNames.of(names)


def test_a_slot_takes_the_place_of_a_whole_name_as_the_caption_uses_it():
    cases = {
        "A man holds a small teddy bear.": ("A man holds a small @.", "thing", "count"),
        "Two giraffes eat.": ("Two @# eat.", "animal", "count"),
        "A man is eating pizza.": ("A man is eating @.", "food", "mass"),
        "A man is eating a pizza.": ("A man is eating a @.", "food", "count"),
        "A man with scissors.": ("A man with @.", "thing", "plural"),
        "A man near a tennis player.": ("A man near a tennis player.", None, None),
    }
    vocabulary = Vocabulary.learn(list(cases), TextSettings(everyday_names=True))
    slots = NameSlots(replace(toy_schema(), vocabulary=vocabulary, names=everyday_names()))
    drawn, captions = slots.draw(vocabulary.encode(list(cases)).to_tensor()[:, None], 1.0, tf.constant([1, 2]))
    marks = {"@": vocabulary.tokens[0].spelling, "#": vocabulary.tokens[1].spelling}
    for slot, tokens, (text, role, number) in zip(drawn.numpy(), captions.numpy()[:, 0], cases.values(), strict=True):
        assert list(np.trim_zeros(tokens)) == vocabulary.encode([text.translate(str.maketrans(marks))]).to_list()[0]
        assert slot == (1 + 3 * ROLES.index(role) + NUMBERS.index(number) if role else 0)
    assert list(captions[1, 0, 1:3]) == [NAME, PLURAL]
