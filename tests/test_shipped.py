"""The models that come with the package."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from keras_vscap import Scorer, load_model
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.decoding.request import make_request, no_edits
from keras_vscap.metrics.chair import chair, read_objects
from keras_vscap.runtime.converted import BY_REQUEST, PLAIN
from keras_vscap.runtime.model_file import EXAMPLE_PHOTO, SHIPPED, locate
from keras_vscap.text import clauses, grammar
from keras_vscap.text.names import everyday_names
from keras_vscap.utils.cache import CONVERTED_FOLDER, SHIPPED_FOLDER, file_name, read_stamped
from keras_vscap.utils.interpreters import Interpreters
from keras_vscap.workflows.quick import Conversions
from scripts.convert_shipped import USUAL, keys_of
from tfrecords_tools.errors import InputError
from tfrecords_tools.photos import load_photo

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", SHIPPED)
def test_each_is_small_and_has_styles_and_a_card(name, vscap, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert json.loads(vscap("inspect", name, "--json")[1])["styles"] == ["complex", "compound", "simple"]
    name_vectors = 5.2e6 if name == "default" else 0
    assert SHIPPED[name].stat().st_size <= 25e6 + name_vectors
    assert "CC BY 4.0" in SHIPPED[name].with_suffix(".md").read_text()


def test_mobile_captions_with_no_download_no_cache_and_no_tensorflow(tmp_path):
    program = """
import sys
from keras_vscap.cli import main
assert main(["caption", "--example", "--model", "mobile"]) == 0
assert not {"tensorflow", "huggingface_hub"} & set(sys.modules)
"""
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "VSCAP_CACHE": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=environment, text=True)
    assert len(printed.partition("\t")[2].split()) > 3 and not list(tmp_path.iterdir())


def test_mobiles_converted_files_are_not_stale():
    """If they are, run `python -m scripts.convert_shipped`."""
    mobile = Conversions(SHIPPED["mobile"])
    paths = {CONVERTED_FOLDER / file_name(kind, key): key for kind, key in keys_of(mobile).items()}
    assert set(CONVERTED_FOLDER.glob("*.tflite")) == set(paths) and all(path.stat().st_size <= 25e6 for path in paths)
    encoder, decoder = (read_stamped(path, key) for path, key in paths.items())
    pixels = load_photo(EXAMPLE_PHOTO, 224)[None]
    features = Interpreters(encoder)(pixels=pixels)
    ours, exact = features["regions"].ravel(), mobile.keras_model.image_encoder()(pixels)[0].vectors.ravel()
    assert ours @ exact / np.linalg.norm(ours) / np.linalg.norm(exact) > 0.99

    searches = list(map(Interpreters, [decoder, mobile.convert_decoder(*USUAL)]))
    features.pop("boxes")
    options = DecodingOptions(ban="cup", include="spoon", style="compound")
    request = make_request(mobile.keras_model.schema.language, options, every_rule=True) | no_edits(1000)
    shipped, fresh = (search(BY_REQUEST, **features, **request) for search in searches)
    np.testing.assert_array_equal(shipped["text"], fresh["text"])
    shipped, fresh = (search(PLAIN, **features) for search in searches)
    assert shipped.keys() == fresh.keys()
    for name in fresh:
        np.testing.assert_allclose(shipped[name].astype(float), fresh[name].astype(float), atol=0.01, err_msg=name)


def test_a_users_own_run_goes_before_a_shipped_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mobile").mkdir()  # an app's source, say
    assert locate("mobile") == SHIPPED["mobile"]
    Path("mobile/settings.json").touch()
    assert locate("mobile") == Path("mobile")
    Path("mobile/model.keras").touch()
    assert locate("mobile") == Path("mobile/model.keras")
    with pytest.raises(InputError, match="default, mobile"):
        locate("small")


@pytest.mark.parametrize(("style", "least"), [("simple", 18), ("compound", 14), ("complex", 18)])
def test_mobile_follows_each_style_about_as_often_as_its_card_says(shared, style, least):
    if (parser := grammar.load_parser()) is None:
        pytest.skip(grammar.HOW_TO_GET_IT)
    photos = sorted((shared / "coco-sample/images").iterdir())[:20]
    captions = load_model("mobile", precision="auto").caption(photos, style=style)
    assert sum(clauses.style_of(sentence) == style for sentence in parser.pipe(captions)) >= least


# In int8, on the first validation photos. Raise these with each better model. The margins allow for another processor.
MEASURED = {
    "default": {"photos": 100, "CIDEr": 116.8, "CHAIRs": 5},
    "mobile": {"photos": 312, "CIDEr": 103.9, "CHAIRs": 7.4},
}


@pytest.mark.parametrize("name", SHIPPED)
def test_its_captions_are_no_worse(name, shared):
    rows = map(json.loads, (shared / "coco/captions.jsonl").read_text().splitlines())
    measured, rows = MEASURED[name], [row for row in rows if row["split"] == "val"]
    references = {row["file_name"]: row["text"] for row in rows[: measured["photos"]]}
    captions = load_model(name, precision="auto").caption([shared / "coco/photos" / image for image in references])
    results = dict(zip(references, captions, strict=True))
    invented = chair(results, references, read_objects(shared / "coco/objects.json"))["CHAIRs"]
    assert Scorer(references).score(results, meteor=False).scores["CIDEr"] > measured["CIDEr"] - 1.5
    assert invented <= measured["CHAIRs"] + 1


def test_default_names_what_coco_lacks_and_no_person_as_an_animal(shared):
    model = load_model("default", precision="auto")
    ((rocket,),) = model.candidates([SHIPPED_FOLDER / "rocket.jpg"])
    assert "rocket" in rocket.text and "rocket" in rocket.keywords
    assert "rocket" not in model.caption([SHIPPED_FOLDER / "rocket.jpg"], ban="rocket")[0]

    animals = {name.text for name in everyday_names() if name.role in ("animal", "bird")}
    objects = read_objects(shared / "coco/objects.json")
    people = [image for image, labels in objects.items() if "person" in labels and animals.isdisjoint(labels)][:100]
    captions = model.caption([shared / "coco/photos" / image for image in people])
    captions = [re.sub("teddy bear|hot dog|baseball (player holding a )?bat", "", text) for text in captions]
    animal = re.compile(rf"\b({'|'.join(map(re.escape, animals))})\b")
    assert len(people) == 100 and not list(filter(animal.search, captions))


def test_the_wheel_holds_them(tmp_path):
    packages, source = {"keras_vscap", "tfrecords_tools", "saved_models"}, tmp_path
    for name in [*packages, "scripts"]:
        shutil.copytree(ROOT / name, source / name)
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    names = zipfile.ZipFile(next(source.glob("dist/*.whl"))).namelist()
    assert {f"saved_models/{name}" for name in ("default.keras", "mobile.keras", "example.jpg")} <= set(names)
    assert {f"saved_models/converted/{path.name}" for path in CONVERTED_FOLDER.iterdir()} <= set(names)
    assert {
        "keras_vscap/__init__.pyi",
        "keras_vscap/metrics/coco_objects.txt",
        "keras_vscap/text/everyday_names.tsv",
    } <= set(names)
    page = ("index.html", "page.css", "captioner.js", "litert/LICENSE.txt")
    assert {f"keras_vscap/export/web_page/{name}" for name in page} <= set(names)
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == packages
