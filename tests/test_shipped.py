"""The models that come with the package."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from keras_vscap.runtime.model_file import SHIPPED, locate
from tfrecords_tools.errors import InputError

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", SHIPPED)
def test_each_is_small_and_has_styles_and_a_card(name, vscap, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert json.loads(vscap("inspect", name, "--json")[1])["styles"] == ["complex", "compound", "simple"]
    assert SHIPPED[name].stat().st_size <= 25e6 and "research" in SHIPPED[name].with_suffix(".md").read_text()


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


def test_mobile_captions_a_real_photo_in_each_style(shared, vscap):
    photo = shared / "flickr8k/images/1001773457_577c3a7d70.jpg"
    plain, styled = (vscap("caption", photo, "--model", "mobile", *more)[1] for more in ([], ["--style", "complex"]))
    assert "dog" in plain and "dog" in styled and " while " in styled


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
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == packages
