"""No command loses a file, and an interrupted one says what is true."""

import argparse
import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path

import pytest

import keras_vscap
from keras_vscap.cli import build_parser
from keras_vscap.runtime import model_file
from keras_vscap.workflows import loading
from tfrecords_tools.errors import InputError

# Runs the command with a model that needs no TensorFlow, and does argv[1] at each photo.
WITH_A_STAND_IN = """
import os, signal, sys
from keras_vscap.cli import main
from keras_vscap.decoding.options import Candidate
from keras_vscap.workflows import loading

CONFIDENCES = {}

class StandIn:
    def candidates(self, photos):
        for photo in photos:
            exec(sys.argv[1])
            yield [Candidate(f"about {photo.stem}", confidence=CONFIDENCES.get(photo.stem))]

loading.load_model = lambda *_, **__: StandIn()
sys.exit(main(["caption", ".", *sys.argv[2:]]))
"""
UNSURE_OF_B = "CONFIDENCES.update(a=0.9, b=0.01, c=0.6, d=0.9)"
SIGNAL_AT_C = "photo.stem == 'c' and os.killpg(0, signal.{})"
CTRL_C_AT_C = SIGNAL_AT_C.format("SIGINT")


@pytest.fixture
def album(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "abcd":
        Path(f"{name}.jpg").touch()


def caption(at_each_photo, *options, stdout=subprocess.PIPE):
    command = [sys.executable, "-c", WITH_A_STAND_IN, at_each_photo, *options]
    root = Path(keras_vscap.__file__).parents[1]
    return subprocess.run(  # with signals that a background job would ignore
        command,
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(root)},
        start_new_session=True,
        preexec_fn=lambda: [signal.signal(number, signal.SIG_DFL) for number in (signal.SIGINT, signal.SIGHUP)],
    )


def table(column="caption"):
    return {row["image"]: row[column] for row in csv.DictReader(Path("all.csv").read_text("utf-8-sig").splitlines())}


@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_the_same_command_carries_on_after_a_signal(album, stop):
    Path("a.TXT").write_text("my own")
    stopped = caption(SIGNAL_AT_C.format(stop), "--txt", "--csv", "all.csv")
    assert stopped.returncode == 128 + signal.Signals[stop]
    assert stopped.stderr.endswith("Interrupted. The same command carries on.\n")

    finished = caption("", "--txt", "--csv", "all.csv")
    assert (finished.returncode, finished.stdout) == (0, "c.jpg\tabout c\nd.jpg\tabout d\n")
    assert "Skipped 2 existing" in finished.stderr
    assert list(table().items()) == [(f"{name}.jpg", f"about {name}") for name in "abcd"]
    texts = {path.name: path.read_text() for path in Path().iterdir() if path.suffix not in (".jpg", ".csv")}
    assert texts == {"a.TXT": "my own"} | {f"{name}.txt": f"about {name}\n" for name in "bcd"}


def test_the_same_command_carries_on_after_a_kill(album):
    assert caption(SIGNAL_AT_C.format("SIGKILL"), "--csv", "all.csv").returncode == -signal.SIGKILL
    assert "a.jpg" not in caption("", "--csv", "all.csv").stdout
    assert list(table().items()) == [(f"{name}.jpg", f"about {name}") for name in "abcd"]


@pytest.mark.parametrize("options", [[], ["--csv", "all.csv", "--overwrite"], ["--txt", "--overwrite"]])
def test_a_command_that_would_start_again_promises_nothing(album, options):
    assert caption(CTRL_C_AT_C, *options).stderr == "Interrupted.\n"


def test_txt_files_are_skipped_or_replaced_under_their_own_spelling(album):
    Path("b.Txt").write_text("my own")
    assert [line[0] for line in caption("", "--txt").stdout.splitlines()] == ["a", "c", "d"]
    assert Path("b.Txt").read_text() == "my own"
    assert caption("", "--txt", "--overwrite").stderr == "Replaced 4 .txt (a.txt, b.Txt, c.txt and 1 more).\n"
    assert [(path.name, path.read_text()) for path in Path().glob("b.[tT]*")] == [("b.Txt", "about b\n")]


def test_unsure_captions_are_marked_and_get_no_txt(album):
    done = caption(UNSURE_OF_B, "--txt", "--csv", "all.csv", "--json")
    assert [json.loads(line)["confidence"] for line in done.stdout.splitlines()] == [0.9, 0.01, 0.6, 0.9]
    assert list(table("confidence").values()) == ["0.900", "0.010", "0.600", "0.900"]
    assert done.returncode == 0 and done.stderr.startswith("unsure: b.jpg (confidence 0.01)\nWrote no .txt")
    assert sorted(path.stem for path in Path().glob("*.txt")) == ["a", "c", "d"]

    assert "c.jpg" in caption(UNSURE_OF_B, "--min-confidence", "0.7").stderr
    assert caption(UNSURE_OF_B, "--min-confidence", "0", "--txt").stdout == "b.jpg\tabout b\n"
    assert Path("b.txt").read_text() == "about b\n"


@pytest.mark.parametrize(
    ("least", "cause"), [("50", "from 0 to 1"), ("nan", "from 0 to 1"), ("0.5", "Export it again")]
)
def test_a_threshold_that_cannot_be_kept_writes_nothing(album, least, cause):
    done = caption("", "--txt", "--min-confidence", least)
    assert done.returncode == 1 and cause in done.stderr and not list(Path().glob("*.txt"))


def test_a_reader_that_leaves_stops_no_file(album):
    reading_end, writing_end = os.pipe()
    os.close(reading_end)
    printing = caption("", stdout=writing_end)
    writing = caption("", "--txt", "--csv", "all.csv", stdout=writing_end)
    os.close(writing_end)
    assert (printing.returncode, printing.stderr, writing.returncode, writing.stderr) == (141, "", 0, "")
    assert len(table()) == len(list(Path().glob("*.txt"))) == 4


@pytest.mark.parametrize("death", ["os.abort()", "os.kill(os.getpid(), 9)"])
def test_native_messages_are_hidden_unless_asked_for(album, death, monkeypatch):
    crash = f"os.write(2, b'what(): std::bad_alloc'); {death}"
    done = caption(crash)
    assert done.returncode and done.stderr == ""
    monkeypatch.setenv("VSCAP_DEBUG", "1")
    assert "std::bad_alloc" in caption(crash).stderr


@pytest.fixture
def workplace(run, data, pictures, tmp_path, monkeypatch):
    """Copies of everything that a command reads. Loading a model fails the test."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(run, "run")
    shutil.copytree(data, "data")
    shutil.copy(pictures / "captions.csv", "refs.csv")
    Path("of-the-set.png").symlink_to(pictures / "photos/train0.png")
    Path("shard").symlink_to(next(Path("data/shards").iterdir()))
    monkeypatch.setitem(model_file.SHIPPED, "mobile", Path(shutil.copy(run / "model.keras", "shipped.keras")))
    for name in ("photo.png", "other.png", "res.csv", "rival.csv", "run/notes.json", "data/notes.json"):
        Path(name).write_text("precious")
    monkeypatch.setattr(loading, "_open", lambda _: pytest.fail("The work began."))


@pytest.mark.parametrize(
    "command",
    [
        "score res.csv refs.csv --per-image refs.csv",
        "score res.csv refs.csv --per-image run/../res.csv",
        "score res.csv refs.csv --compare rival.csv --per-image rival.csv",
        "score res.csv refs.csv --training-captions rival.csv --per-image rival.csv",
        "evaluate run data --results run/model.keras",
        "evaluate run data --results run/settings.json",
        "evaluate run data --report data/manifest.json",
        "evaluate run data --per-image shard",
        "evaluate run data --report of-the-set.png",
        "evaluate run data --compare rival.csv --results rival.csv",
        "evaluate run data --results shipped.keras",
        "explain photo.png --model run --out photo.png",
        "explain photo.png --model run --out run/curves.png",
        "caption . --model run --csv other.png",
        "caption photo.png --model mobile --csv shipped.keras",
        "caption photo.png --model run --backbone data --csv data/notes.json",
    ],
)
def test_an_input_is_never_replaced(vscap, workplace, command):
    status, out, err = vscap(*command.split(), "--overwrite")
    assert (status, out) == (1, "") and "would replace an input" in err


@pytest.mark.parametrize(
    "command",
    [
        "score res.csv refs.csv --per-image rival.csv",
        "evaluate run data --results run/notes.json",
        "evaluate run data --report data/notes.json",
        "evaluate run data --per-image refs.csv",
        "explain photo.png --model run --out other.png",
        "caption photo.png --model run --csv refs.csv",
    ],
)
def test_any_other_file_takes_overwrite(vscap, workplace, command):
    status, out, err = vscap(*command.split())
    assert (status, out) == (1, "") and "add --overwrite" in err


@pytest.mark.parametrize(
    "command", ["evaluate run data --results a --per-image ./a", "caption photo.png --model run --txt --csv photo.txt"]
)
def test_two_outputs_cannot_share_a_file(vscap, workplace, command):
    assert "name one file" in vscap(*command.split(), "--overwrite")[2]


def test_overwrite_replaces_every_output(vscap, run, data, pictures, tmp_path):
    outputs = {"--results": "a.json", "--report": "b.html", "--per-image": "c.jsonl", "--out": "d.svg"}
    for name in outputs.values():
        (tmp_path / name).write_text("old")
    *reports, figure = (f"{option}={tmp_path / name}" for option, name in outputs.items())
    assert vscap("evaluate", run, data, "--no-meteor", *reports, "--overwrite")[0] == 0
    assert vscap("explain", pictures / "photos/test0.png", "--model", run, figure, "--overwrite")[0] == 0
    assert all("red ball on snow" in path.read_text() for path in tmp_path.iterdir())


def test_a_figure_from_python_never_replaces_its_photo(run, pictures, tmp_path):
    photo = shutil.copy(pictures / "photos/test0.png", tmp_path)
    with pytest.raises(InputError, match="would replace an input"):
        keras_vscap.explain(run, photo).save(photo, overwrite=True)


def test_every_option_has_help():
    def lacking(parser):
        assert parser.format_help()
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                for command in action.choices.values():
                    yield from lacking(command)
            elif not action.help:
                yield f"{parser.prog} {action.dest}"

    assert not list(lacking(build_parser()))


def test_the_version(vscap, capfd):
    (setup := ConfigParser()).read(Path(__file__).parents[2] / "setup.cfg")
    with pytest.raises(SystemExit):
        vscap("--version")
    assert capfd.readouterr().out == f"vscap {keras_vscap.__version__}\n" == f"vscap {setup['metadata']['version']}\n"
