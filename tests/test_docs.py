"""The manual's examples run, and its tables name every setting."""

import re
import shutil
from pathlib import Path

import pytest

from keras_vscap.cli import build_parser
from keras_vscap.models import FAMILIES
from keras_vscap.text.vocabulary import TextSettings
from keras_vscap.workflows.train_config import CONFIGS

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


def test_the_python_examples_run(data, pictures, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(data, "data/mine")
    shutil.copy(pictures / "photos/test0.png", "dog.jpg")
    for page in ("python.md", "cells.md", "exporting.md", "serving.md"):
        for example in re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL):
            exec(example, {})
    output = capsys.readouterr().out
    assert "['A red ball on snow']" in output and output.endswith("\nA red ball on snow\n")


@pytest.mark.parametrize("page", PAGES)
def test_commands_parse_and_links_lead_somewhere(page):
    for command in re.findall(r"^ *vscap (.*)$", PAGES[page].replace("\\\n", " "), re.MULTILINE):
        assert build_parser().parse_args(command.split(" #")[0].split()).run
    for link in re.findall(r"\]\((?!http)([^)#]+)", PAGES[page]):
        assert (ROOT / link).exists() or (ROOT / "docs" / link).exists(), link


def test_every_setting_is_documented():
    groups = [TextSettings, *CONFIGS.values(), *(family.Settings for family in FAMILIES.values())]
    manual = PAGES["training.md"] + PAGES["models.md"]
    assert not [name for group in groups for name in group.names() if f"`{name}`" not in manual]
