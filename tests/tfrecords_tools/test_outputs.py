"""The rule for every output: a file is replaced only when asked, and an input never."""

import os
from pathlib import Path

import pytest

from tfrecords_tools.errors import InputError
from tfrecords_tools.files import check_outputs, replacing, sole_writer, write_text


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("set/deep").mkdir(parents=True)
    for name in ("set/deep/input.csv", "other.csv"):
        Path(name).write_text("precious")
    Path("soft.csv").symlink_to("set/deep/input.csv")
    Path("hard.csv").hardlink_to("set/deep/input.csv")
    Path("alias").symlink_to("set/deep")
    Path("dangling.csv").symlink_to("absent.csv")
    os.mkfifo("pipe")


@pytest.mark.parametrize("output", ["set/deep/input.csv", "soft.csv", "hard.csv", "alias/../deep/input.csv"])
@pytest.mark.parametrize("read", ["set/deep/input.csv", "soft.csv", "set", "alias", "file://{}/hard.csv"])
def test_an_input_is_known_under_any_name(output, read, tmp_path):
    with pytest.raises(InputError, match="would replace an input"):
        check_outputs([output], inputs=[None, "absent", read.format(tmp_path)], overwrite=True)


@pytest.mark.parametrize("output", ["other.csv", "dangling.csv"])
def test_another_file_takes_overwrite(output):
    check_outputs([output, None, "set/new.csv"], inputs=["set"], overwrite=True)
    with pytest.raises(InputError, match="--overwrite"):
        check_outputs([output], inputs=["set"])


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        (["new.csv", "set/../new.csv"], "name one file"),
        (["alias/new.csv", "set/deep/NEW.csv"], "name one file"),
        (["dangling.csv", "absent.csv"], "name one file"),
        (["set"], "a folder"),
        (["pipe"], "a pipe"),
        (["nowhere/new.csv"], "no folder"),
    ],
)
def test_what_overwrite_does_not_allow(outputs, cause):
    with pytest.raises(InputError, match=cause):
        check_outputs(outputs, overwrite=True)


def test_a_file_that_appears_during_the_work_stays():
    with pytest.raises(InputError, match="--overwrite"), replacing(Path("new.csv"), overwrite=False) as draft:
        draft.write_text("slow")
        write_text(Path("new.csv"), "quick")
    assert Path("new.csv").read_text() == "quick" and not list(Path().glob(".*"))


def test_a_finished_folder_keeps_no_draft_of_a_killed_writer():
    killed = replacing(Path("set/deep/shard"))
    killed.__enter__().write_text("half")
    Path("set/.draft-notes").write_text("someone's own")
    with sole_writer(Path("set")):
        pass
    assert list(Path("set").rglob(".draft*")) == [Path("set/.draft-notes")]
