"""`caption --csv` adds to its table, and never loses what a person wrote."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import keras_vscap
from keras_vscap.decoding.options import Candidate
from keras_vscap.text.own_names import OwnNames
from keras_vscap.workflows import loading
from keras_vscap.workflows.growing_table import setup_id
from tfrecords_tools.captions import read_captions
from tfrecords_tools.captions.caption_table import CaptionTable, TableChanged

ROOT = Path(keras_vscap.__file__).parents[1]


class StandIn:
    """Starts each caption with the text of its file, and is unsure of a photo called `unsure`."""

    def __init__(self, models, **_):
        self.says = Path(models[0]).read_text()

    def before(self, photo):
        pass

    def candidates(self, photos, **_):
        for photo in photos:
            self.before(photo)
            confidence = 0.01 if photo.stem == "unsure" else 0.5
            yield [Candidate(f"{self.says} {photo.stem}", confidence=confidence, keywords=("pet", "größer 犬"))]


def add_photos(*names):
    for name in names:
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8)).save(Path("photos", name))


@pytest.fixture
def caption(vscap, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(loading, "load_model", StandIn)
    Path("model.tflite").write_text("old")
    add_photos("a.jpg", "b.jpg", "c.jpg")

    def caption(*options, photos="photos", table="all.csv"):
        return vscap("caption", photos, "--model", tmp_path / "model.tflite", "--csv", table, *options)

    return caption


def rows(path="all.csv", **dialect):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, **dialect))


def captions():
    return [row.caption for row in CaptionTable.open(Path("all.csv")).rows()]


def edit(**changes):
    """Changes cells as a spreadsheet would. Each keyword is a photo's stem."""
    changed = [row | changes.get(Path(row["image"]).stem, {}) for row in rows()]
    with Path("all.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in changed for name in row)))
        writer.writeheader()
        writer.writerows(changed)


def test_only_new_photos_are_captioned_and_no_model_loads_for_none(caption, monkeypatch):
    caption()
    add_photos("d.jpg")
    assert caption()[:2] == (0, "photos/d.jpg\told d\n")
    assert rows()[0]["keywords"] == "pet, größer 犬"
    monkeypatch.setattr(loading, "load_model", None)
    assert caption(photos=Path("photos").absolute())[:2] == (0, "")
    monkeypatch.chdir("photos")
    assert caption(photos=".", table="../all.csv")[:2] == (0, "")


@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_another_model_writes_only_the_unchecked_rows_again(caption, options):
    caption()
    edit(a={"caption": "Mine", "My notes": "one"}, b={"checked": "x"}, c={"My notes": "=1+1", "checked": "FALSE"})
    Path("model.tflite").write_text("new")
    assert caption(*options)[1] == "photos/c.jpg\tnew c\n"
    assert captions() == ["Mine", "old b", "new c"]
    assert [row["My notes"] for row in rows()] == ["one", "", "=1+1"]


def test_other_options_write_rows_again(caption):
    caption()
    assert [len(caption("--beam", 1)[1].splitlines()) for _ in range(2)] == [3, 0]


def test_names_count_by_what_their_files_hold(caption):
    def current(names):
        return setup_id(["model.tflite"], "auto", {"names": OwnNames.of(names)})

    Path("names.txt").write_text("Rex")
    before = current("names.txt")
    assert current(shutil.copy("names.txt", "moved.txt")) == before
    Path("names.txt").write_text("Tom")
    assert current("names.txt") != before
    add_photos("Rex/1.jpg")
    before = current("photos")
    Path("photos/Rex").rename("photos/Tom")
    assert current("photos") != before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_table_as_a_spreadsheet_saves_it(caption, encoding, separator):
    caption()
    saved = [list(map(str.title, rows()[0])), [], *(list(row.values()) for row in rows())]
    saved[2][1:3] = ["Mine; all mine", "0,5"]
    with Path("all.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["My photos"], *(cells[::-1] for cells in saved)])
    assert [row.text for row in read_captions("all.csv").captions] == ["Mine; all mine"]
    Path("model.tflite").write_text("new")
    caption()
    assert captions() == ["Mine; all mine", "new b", "new c"]
    assert Path("all.csv").read_text("utf-8-sig").startswith(f"My photos\nStamp{separator}")


@pytest.mark.parametrize(
    ("row", "cause"), [(b"x.jpg,M\xe4nner", "UTF-8"), (b'x.jpg,"A dog', "line 5"), (b"x.jpg,a,b,c,d,e,f", "line 5")]
)
def test_a_table_that_cannot_be_read_is_left_alone(caption, row, cause):
    caption()
    Path("all.csv").write_bytes(damaged := Path("all.csv").read_bytes() + row)
    status, _, err = caption("--overwrite")
    assert status == 1 and cause in err and Path("all.csv").read_bytes() == damaged


def test_rows_with_no_stamp_are_kept(caption):
    Path("all.csv").write_text("image,caption,confidence\nphotos/a.jpg,Perhaps mine,0.4\nphotos/b.jpg,,\n")
    assert "1 rows have no stamp" in caption("--overwrite")[2]
    assert captions() == ["Perhaps mine", "old b", "old c"]


def test_an_edit_while_the_command_runs_is_kept(caption, monkeypatch):
    caption()
    Path("model.tflite").write_text("new")
    monkeypatch.setattr(StandIn, "before", lambda _, photo: photo.stem == "c" and edit(b={"caption": "Mine"}))
    caption()
    assert captions() == ["new a", "Mine", "new c"]


def test_a_table_is_not_written_over_a_newer_one(caption):
    caption()
    table = CaptionTable.open(Path("all.csv"))
    edit(a={"caption": "Mine"})
    with pytest.raises(TableChanged):
        table.write(table.rows())
    assert captions()[0] == "Mine"


def test_saving_keeps_a_link_and_permissions(caption):
    caption()
    Path("all.csv").rename("real.csv").chmod(0o600)
    Path("all.csv").symlink_to("real.csv")
    add_photos("d.jpg")
    caption()
    assert len(rows("real.csv")) == 4 and Path("real.csv").stat().st_mode & 0o777 == 0o600


def test_a_formula_stays_text_and_is_no_edit(caption):
    Path("model.tflite").write_text("=SUM(1)")
    caption()
    assert rows()[0]["caption"] == "'=SUM(1) a" and read_captions("all.csv").captions[0].text == "=SUM(1) a"
    assert not any(row.is_checked for row in CaptionTable.open(Path("all.csv")).rows())


def test_training_reads_the_checked_rows_and_scoring_all(caption, vscap, caplog):
    caption()
    assert len(read_captions("all.csv").captions) == 3 and "no row is checked" in caplog.text
    edit(a={"caption": "Mine"}, b={"caption": ""})
    assert len(read_captions("all.csv", results=True, keep_empty=True).captions) == 3
    for folder in ("photos", "."):
        _, out, err = vscap("inspect", "all.csv", "--images", folder, "--json")
        assert json.loads(out)["photos"]["found"] == 1 and "using the 1 checked rows, and leaving out 2" in err


def test_a_table_in_another_folder_finds_its_photos(caption, vscap):
    Path("tables").mkdir()
    caption(table="tables/all.csv")
    assert json.loads(vscap("inspect", "tables/all.csv", "--images", "photos", "--json")[1])["photos"]["found"] == 3


def test_a_second_run_keeps_edited_txt_and_its_advice_names_the_loss(caption):
    add_photos("unsure.jpg")
    caption("--txt")
    Path("photos/a.txt").write_text("Mine")
    Path("photos/unsure.txt").write_text("Old")
    Path("photos/b.txt").unlink()
    edit(b={"caption": "Corrected"})
    status, out, err = caption("--txt")
    assert (status, out) == (0, "") and "--overwrite would replace them, and lose any edits" in err
    assert [Path(f"photos/{name}.txt").read_text() for name in "ab"] == ["Mine", "Corrected\n"]
    err = caption("--txt", "--overwrite")[2]
    assert "Replaced 3 .txt" in err and "1 old .txt stay beside unsure photos (photos/unsure.txt)" in err
    assert Path("photos/b.txt").read_text() == "Corrected\n"


def test_photos_that_share_a_stem_get_a_txt_each(caption):
    add_photos("a.png")
    assert caption("--txt")[0] == 0
    assert sorted(path.name for path in Path("photos").glob("*.txt")) == ["a.jpg.txt", "a.png.txt", "b.txt", "c.txt"]
    assert len(read_captions("photos").captions) == 4 and "Skipped 4" in caption("--txt")[2]


def test_thumbnails_and_bins_are_passed_over_and_raw_files_counted(caption):
    add_photos("@eaDir/a.jpg/THUMB.jpg", "#recycle/old.jpg", "$RECYCLE.BIN/old.jpg", "#1 best/d.jpg")
    for name in ("e.NEF", "f.nef", "g.jxl"):
        Path("photos", name).touch()
    status, out, err = caption()
    assert (status, len(out.splitlines())) == (0, 4)
    assert err == "Skipped 3 photos of kinds that are not read (2 .nef, 1 .jxl). Export them as JPEG.\n"


def test_a_folder_that_cannot_be_read_is_an_error_after_the_others(caption, monkeypatch):
    def scandir(folder, usual=os.scandir):  # permissions do not stop root, whom tests often run as
        if Path(folder).name == "locked":
            raise PermissionError(13, "Permission denied", folder)
        return usual(folder)

    add_photos("locked/d.jpg")
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        status, _, err = caption()
    assert (status, len(rows())) == (1, 3) and "photos/locked (Permission denied)" in err


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")
@pytest.mark.parametrize(("number", "suffix"), [(0, ""), (1, ".xmp")], ids=["photos", "sidecars"])
def test_the_manuals_exiftool_commands(caption, number, suffix):
    add_photos("sub/d é.png", "unsure.jpg")
    caption(table="captions.csv")
    Path("captions.csv").write_bytes(Path("captions.csv").read_bytes().replace(b"old a", b'"\'=A ""dog"", <b>"'))
    command = re.findall(r"^`(vscap .*\| exiftool .*)`$", (ROOT / "docs/checking.md").read_text(), re.MULTILINE)[number]
    command = command.replace("vscap", f"{sys.executable} -m keras_vscap.cli")
    subprocess.run(command, shell=True, check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})

    files = [f"photos/{name}{suffix}" for name in ("a.jpg", "sub/d é.png")]
    found = json.loads(subprocess.check_output(["exiftool", "-json", "-XMP:all", "--XMPToolkit", *files]))
    for fields, file, text in zip(found, files, ['=A "dog", <b>', "old d é"], strict=True):
        wanted = {
            "SourceFile": file,
            "Description": text,
            "AltTextAccessibility": text,
            "Subject": ["pet", "größer 犬"],
        }
        assert wanted.items() <= fields.items()
    assert not list(Path("photos").glob("unsure.jpg?*"))


def test_a_photo_that_is_replaced_gets_a_new_caption(caption):
    caption()
    Image.new("RGB", (64, 64)).save("photos/b.jpg")
    os.utime("photos/a.jpg", (0, 0))
    assert caption()[1] == "photos/b.jpg\told b\n"
