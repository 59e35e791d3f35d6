"""The commands, on a model that has learnt the generated picture set."""

import csv
import json
import shutil
import subprocess
import sys
import zipfile

import pytest

from keras_vscap.runtime.model_file import files_of
from tests.backbones import write_backbone

SCORES = ["BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "METEOR", "ROUGE-L", "CIDEr"]


def fresh_process(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


def test_caption_and_evaluate_agree_and_the_model_has_learnt(vscap, run, data, pictures, tmp_path):
    status, out, _ = vscap("evaluate", run, data, "--json", "--no-meteor", "--results", tmp_path / "results.json")
    assert status == 0 and list(json.loads(out))[:7] == SCORES and json.loads(out)["BLEU-4"] > 90

    photos = sorted((pictures / "photos").glob("test*"))
    done = fresh_process("-m", "keras_vscap.cli", "caption", *photos, "--model", run, "--json")
    assert done.stderr == ""  # none of TensorFlow's noise
    captions = {row["image"].rpartition("/")[2]: row["caption"] for row in map(json.loads, done.stdout.splitlines())}
    assert captions == {row["image_id"]: row["caption"] for row in json.loads((tmp_path / "results.json").read_text())}

    _, scored, _ = vscap("score", tmp_path / "results.json", pictures / "captions.csv", "--json", "--no-meteor")
    assert json.loads(scored)["CIDEr"] == json.loads(out)["CIDEr"]


def test_the_run_folder(run):
    names = {path.name for path in run.glob("[!.]*")}
    assert names == {"model.keras", "settings.json", "history.json", "summary.json", "curves.png"}
    assert {run / name for name in names} <= set(files_of(run))  # so no output can replace them
    history = json.loads((run / "history.json").read_text())
    assert json.loads((run / "summary.json").read_text())["val_CIDEr"] == max(logs["val_CIDEr"] for logs in history)
    assert json.loads((run / "settings.json").read_text())["learning_rate"] == 0.02


def test_a_bad_photo_stops_nothing_and_files_are_not_replaced_unasked(vscap, run, pictures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(pictures / "photos/test0.png", "=1+1 狗.PNG")
    (tmp_path / "cut.png").write_bytes((pictures / "photos/test1.png").read_bytes()[:200])
    status, out, err = vscap("caption", ".", "--model", run, "--txt", "--csv", "out.csv", "--n-best", 2)
    assert status == 1 and "cut.png" in err and "1 of 2 photos" in err and len(out.splitlines()) == 2
    assert (tmp_path / "=1+1 狗.txt").read_text() == "A red ball on snow\n"
    rows = list(csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert rows[0] == ["image", "caption", "confidence", "keywords", "checked", "stamp"]
    assert [row[:2] for row in rows[1:]] == [["'=1+1 狗.PNG", "A red ball on snow"]]
    assert 0 < float(rows[1][2]) <= 1

    (tmp_path / "out.csv").write_text("my own notes")
    status, _, err = vscap("caption", ".", "--model", run, "--csv", "out.csv")
    assert status == 1 and "--overwrite" in err


def test_inspect(vscap, run, data, pictures):
    def facts(path):
        return json.loads(vscap("inspect", path, "--json")[1])

    assert facts(pictures / "captions.csv")["splits"] == {"train": 72, "val": 24, "test": 12}
    assert facts(data)["splits"]["val"] == {"images": 24, "captions": 48, "shards": 1}
    assert (facts(run)["family"], facts(run)["encoder"]) == ("VSLSTM", facts(data)["encoder"])
    listed = vscap("inspect", pictures / "captions.csv", "--list")[1].splitlines()
    assert listed[0] == "train0.png\tA red ball on snow"
    assert sorted(vscap("inspect", data, "--list")[1].splitlines()) == sorted(listed)
    assert "  hidden_size: 32\n" in vscap("inspect", run)[1]


def test_light_commands_load_no_tensorflow(run, data, pictures):
    code = "import sys; from keras_vscap.cli import main\n"
    code += "assert not any(main(['inspect', path]) for path in sys.argv[1:]) and 'tensorflow' not in sys.modules"
    assert fresh_process("-c", code, run, data, pictures / "captions.csv").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--set", "hiden_size=8"], "Did you mean 'hidden_size'"),
        (["--set", "batch_size=many"], "batch_size must be a whole number"),
        (["--set", "output_dropout=1.5"], "from 0 to 0.99"),
        (["--set", "learning_rate=nan"], "learning_rate must be"),
        (["--set", "epochs"], "KEY=VALUE"),
        (["--model", "transformer"], "vs-lstm, crur"),
        (["--objective", "scst"], "--init"),
        (["--gamma", "0.5"], "no setting 'gamma'"),
    ],
)
def test_a_mistyped_setting_is_one_line(vscap, data, tmp_path, arguments, cause):
    status, out, err = vscap("train", data, "--out", tmp_path / "run", *arguments)
    assert (status, out, len(err.splitlines())) == (1, "", 1) and cause in err
    assert not (tmp_path / "run").exists()


def rewritten(run, path, change):
    with zipfile.ZipFile(run / "model.keras") as old, zipfile.ZipFile(path, "w") as new:
        config = json.loads(old.read("config.json"))
        change(config)
        for name in old.namelist():
            new.writestr(name, json.dumps(config) if name == "config.json" else old.read(name))
    return path


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda config: config["config"].update(format_version=99), "too new"),
        (lambda config: config.update(module="keras.layers", class_name="Lambda"), "not one of"),
        (lambda config: config["config"]["settings"].update(hidden_size=31), "damaged"),
        (lambda config: config["config"]["schema"]["encoder"].update(identity="other"), "other features"),
    ],
)
def test_a_wrong_model_file_is_a_clear_error(vscap, run, data, tmp_path, change, cause):
    status, _, err = vscap("evaluate", rewritten(run, tmp_path / "model.keras", change), data)
    assert status == 1 and cause in err and len(err.splitlines()) == 1


def test_a_backbone_can_move_but_not_change(vscap, run, backbone, pictures, tmp_path):
    command = ["caption", pictures / "photos/test0.png", "--model", run, "--backbone"]
    assert vscap(*command, shutil.copytree(backbone, tmp_path / "copy"))[0] == 0
    assert "not those that the model was trained with" in vscap(*command, write_backbone(tmp_path / "other", seed=1))[2]
