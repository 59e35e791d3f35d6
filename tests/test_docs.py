"""The manual builds, its examples run, and it covers every setting and public name."""

import ast
import inspect
import pkgutil
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import keras
import pytest

import keras_vscap
from keras_vscap.cli import build_parser
from keras_vscap.models import FAMILIES
from keras_vscap.text.vocabulary import TextSettings
from keras_vscap.workflows.train_config import CONFIGS
from scripts.site_hooks import REFERENCE_ENTRY
from tfrecords_tools.errors import InputError

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text(encoding="utf-8") for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
REFERENCE = {entry[1]: entry[0] for entry in REFERENCE_ENTRY.finditer(PAGES["reference.md"])}


def blocks(text, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_python_examples_run(data, pictures, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(data, "data/mine")
    shutil.copy(pictures / "photos/test0.png", "dog.jpg")
    for page in ("python.md", "exporting.md", "serving.md"):
        for example in blocks(PAGES[page]):
            exec(example, {})
    output = capsys.readouterr().out
    assert "['A red ball on snow']" in output and output.endswith("\nA red ball on snow\n")


def test_the_tutorial_prints_what_it_shows(pictures, backbone, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(pictures, "pictures")
    exec("\n".join(blocks(PAGES["tutorial.md"])).replace('"dinov2-small"', repr(backbone)), {})
    output, (table, *shown) = capsys.readouterr().out, blocks(PAGES["tutorial.md"], "text")
    assert (pictures / "captions.csv").read_text().startswith(table)
    assert all(f"\n{text}" in output for text in shown) and output.endswith(shown[-1])


@pytest.mark.slow
def test_a_family_in_a_users_own_file_works_throughout(data, pictures, tmp_path, monkeypatch, capsys):
    family, usage, command_line = blocks(PAGES["architecture.md"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(FAMILIES, "show-and-tell", None)  # so that the entry goes when the test ends
    shutil.copytree(data, "data/mine")
    shutil.copy(pictures / "photos/test0.png", "dog.jpg")
    Path("show_and_tell.py").write_text(family)
    keras.utils.set_random_seed(1)
    exec(usage, {})
    assert capsys.readouterr().out.endswith("['A red ball on snow']\n" * 3)

    Path("my_vscap.py").write_text(command_line)
    arguments = "train data/mine --out scst --init mine.keras --objective scst --epochs 1 --set samples=2"
    monkeypatch.setattr(sys, "argv", ["my_vscap.py", *arguments.split()])
    with pytest.raises(SystemExit, match="^0$"):
        runpy.run_path("my_vscap.py", run_name="__main__")
    assert keras_vscap.load_model("scst").caption([pictures / "photos/test4.png"]) == ["A green ball on coal"]

    del FAMILIES["show-and-tell"]
    with pytest.raises(InputError, match="ShowAndTell"):
        keras_vscap.load_model("mine.keras")


@pytest.mark.parametrize("page", PAGES)
def test_commands_parse_and_links_lead_somewhere(page):
    for command in re.findall(r"^ *vscap (.*)$", PAGES[page].replace("\\\n", " "), re.MULTILINE):
        assert build_parser().parse_args(shlex.split(command, comments=True)).run
    for link in re.findall(r"\]\((?!http)([^)#]+)", PAGES[page]):
        assert (ROOT / link).exists() or (ROOT / "docs" / link).exists(), link


def test_every_setting_is_documented():
    groups = [TextSettings, *CONFIGS.values(), *(family.Settings for family in FAMILIES.values())]
    manual = PAGES["training.md"] + PAGES["models.md"]
    assert not [name for group in groups for name in group.field_names() if f"`{name}`" not in manual]


def test_the_reference_lists_every_name_of_the_package():
    assert {f"keras_vscap.{name}" for name in keras_vscap.__all__ if name != "__version__"} <= REFERENCE.keys()


@pytest.mark.parametrize("name", REFERENCE)
def test_a_public_name_has_its_arguments_and_an_example(name):
    public = inspect.unwrap(pkgutil.resolve_name(name))
    assert f"(../{Path(inspect.getsourcefile(public)).relative_to(ROOT).as_posix()})" in REFERENCE[name]
    docstring = inspect.cleandoc(public.__doc__ or "")
    examples = blocks(docstring.partition("\nExample:\n")[2])
    assert examples and all(ast.parse(textwrap.dedent(example)).body for example in examples)

    # A class that leaves `__init__` to its base also leaves it the arguments. Those of Keras are Keras's to describe.
    owner = next(base for base in public.__mro__ if "__init__" in vars(base)) if inspect.isclass(public) else public
    if not owner.__module__.startswith("keras."):
        sections = re.findall(
            r"^(?:Args|Attributes):\n(.*?)\n\n", f"{docstring}\n\n{inspect.getdoc(owner)}\n\n", re.M | re.S
        )
        described = re.findall(r"^    \**(\w+):", "\n".join(sections), re.MULTILINE)
        parameters = inspect.signature(owner.__init__ if inspect.isclass(owner) else owner).parameters
        assert not parameters.keys() - {"self", "kwargs", *described}


def test_the_site_builds_strictly_and_fetches_nothing_from_elsewhere(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    reference = (tmp_path / "docs/reference.html").read_text(encoding="utf-8")
    assert not [name for name in REFERENCE if f'id="{name}"' not in reference]
    fetch = re.compile(r"""(?:\bsrc=|<link\b[^>]*\bhref=|url\(|@import )["']?(?:https?:)?//""")
    served = [*tmp_path.rglob("*.html"), *tmp_path.rglob("*.css")]
    assert not [path.name for path in served if fetch.search(path.read_text(encoding="utf-8"))]
