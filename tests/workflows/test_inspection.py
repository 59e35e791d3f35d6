import json
import shutil
import subprocess
import sys

import pytest

from keras_vscap import inspect
from keras_vscap.runtime.model_file import SHIPPED
from tfrecords_tools.errors import InputError

HISTORY = [{"epoch": 1, "loss": 3.123456789, "val_CIDEr": 40.0}, {"epoch": 2, "loss": 2.5, "val_CIDEr": 39.0}]


@pytest.fixture
def album(tmp_path):
    for name, content in {"a.jpg": "one", "copy.jpg": "one", "b.JPG": "two", "lone.jpg": "three"}.items():
        (tmp_path / name).write_text(content)
    rows = ["a.jpg,A dog runs.", "copy.jpg,a dog runs", "b.jpg,A cat", "gone.jpg,A dog and a cat sit"]
    (tmp_path / "captions.csv").write_text("\n".join(rows))
    return tmp_path


@pytest.fixture
def stopped_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    (folder / "settings.json").write_text(json.dumps({"objective": "xe", "learning_rate": 0.002}))
    (folder / "history.json").write_text(json.dumps(HISTORY))
    return folder


def test_captions_with_their_photos(album):
    facts = inspect(album / "captions.csv", images=album)
    assert facts["photos"] == {
        "found": 3,
        "missing": ["gone.jpg"],
        "duplicates": [["a.jpg", "copy.jpg"]],
        "without_captions": ["lone.jpg"],
    }
    assert facts["words_per_caption"] == {"min": 2, "median": 3, "max": 6}
    assert facts["vocabulary"] == {"words": 6, "used_once": 2, "commonest": ["a", "dog", "runs", "cat", "and", "sit"]}
    assert facts["repeated_captions"] == {"repeats": 1, "commonest": {"a dog runs": 2}}


def test_a_run_before_and_after_it_finishes(stopped_run):
    settings = {"objective": "xe", "learning_rate": 0.002}
    assert inspect(stopped_run)["run"] == {"finished": False, "settings": settings, "history": HISTORY, "best": None}
    shutil.copy(SHIPPED["mobile"], stopped_run / "model.keras")
    (stopped_run / "summary.json").write_text(json.dumps(HISTORY[0]))
    facts = inspect(stopped_run)
    assert (facts["kind"], facts["run"]["finished"], facts["run"]["best"]) == ("model", True, HISTORY[0])


def test_what_cannot_be_inspected(stopped_run, album):
    with pytest.raises(InputError, match="--images is for caption files"):
        inspect(stopped_run, images=album)
    (stopped_run / "history.json").write_text("[{")
    with pytest.raises(InputError, match="history.json is damaged"):
        inspect(stopped_run)


def test_the_command_prints_both_without_tensorflow(album, stopped_run):
    code = "import sys; from keras_vscap.cli import main\n"
    code += "main(['inspect', *sys.argv[1:4]]); main(['inspect', sys.argv[4]]); assert 'tensorflow' not in sys.modules"
    arguments = [album / "captions.csv", "--images", album, stopped_run]
    printed = subprocess.check_output([sys.executable, "-c", code, *map(str, arguments)], text=True)
    for line in ("missing: gone.jpg", "duplicates: a.jpg = copy.jpg", "epoch 1  loss 3.1235  val_CIDEr 40"):
        assert f"  {line}\n" in printed
