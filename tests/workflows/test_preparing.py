import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import keras_vscap
from keras_vscap.runtime.model_file import SHIPPED, read_config
from keras_vscap.workflows.checking import Checking
from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import SPLITS, Manifest


@pytest.fixture
def prepare(pictures, tmp_path, vscap):
    """Runs the command on six photos in split folders."""
    rows = ["image,caption"]
    for name in ("train/0", "train/1", "train/2", "train/3", "test/4", "test/5"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(pictures / f"photos/train{name[-1]}.png", tmp_path / f"{name}.png")
        rows.append(f"{name}.png,Ball {name[-1]} on the ground")
    (tmp_path / "captions.csv").write_text("\n".join(rows))
    return lambda *options: vscap(
        "prepare", tmp_path / "captions.csv", "--images", tmp_path, "--out", tmp_path / "data", *options
    )


def test_a_run_gives_its_backbone_and_regions(prepare, run, data, tmp_path):
    assert prepare("--backbone", run, "--val-size", 1)[0] == 0
    manifest = Manifest.read(tmp_path / "data")
    assert manifest.encoder == Manifest.read(data).encoder
    assert [manifest.count(split) for split in SPLITS] == [3, 1, 2]
    assert {entry.image for entry in manifest.entries("test")} == {"test/4.png", "test/5.png"}
    assert prepare("--backbone", run / "model.keras", "--val-size", 1, "--grid", 2)[0] == 0
    assert "reads other regions" in prepare("--backbone", run, "--grid", 3)[2]


def test_a_shipped_models_name_gives_its_backbone(prepare, tmp_path, shared):
    assert prepare("--backbone", "mobile")[0] == 0
    assert Manifest.read(tmp_path / "data").encoder == read_config(SHIPPED["mobile"])[1]["schema"]["encoder"]


def test_the_checked_rows_of_a_caption_table_are_prepared(run, pictures, tmp_path, vscap, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for number in range(3):
        shutil.copy(pictures / f"photos/train{number}.png", "photos")
    vscap("caption", "photos", "--csv", "all.csv", "--model", run)
    checking = Checking(tmp_path / "all.csv")
    row = checking.view()
    checking.accept(row["image"], shown=(row["caption"], row["keywords"]), typed=("My ball", ""))
    status, _, messages = vscap("prepare", "all.csv", "--images", "photos", "--out", "data", "--backbone", run)
    assert status == 0 and "leaving out 2" in messages
    (entry,) = Manifest.read("data").entries("train")
    assert (f"photos/{entry.image}", entry.captions) == (row["image"], ["My ball"])


def test_photos_inside_a_parquet_file_are_prepared(backbone, pictures, tmp_path):
    photos = [(pictures / f"photos/train{number}.png").read_bytes() for number in range(3)]
    rows = [{"image": {"bytes": photo, "path": None}, "text": f"Ball {n}"} for n, photo in enumerate(photos)]
    pq.write_table(pa.Table.from_pylist(rows), file := tmp_path / "train.parquet")
    for _ in range(2):
        assert keras_vscap.prepare(file, file, tmp_path / "data", backbone=backbone, grid=2).count("train") == 3


def test_workers_and_a_pipeline_exclude_each_other(pictures, tmp_path):
    with pytest.raises(InputError, match="only one"):
        keras_vscap.prepare(pictures / "captions.csv", pictures / "photos", tmp_path, workers=2, pipeline={})
