import base64
import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest

import keras_vscap
from scripts.toy_features import tsv_row
from tests.conftest import SMALL
from tests.toys import scramble
from tfrecords_tools.errors import InputError
from tfrecords_tools.pipeline import read_batches

SIZE = 6


def vectors(number, size=SIZE):
    return np.random.default_rng(number).random((1 + number % 4, size), np.float32)


def row(number, size=SIZE):
    features = vectors(number, size)
    return tsv_row(number, features, np.tile([20, 10, 100, 101], (len(features), 1)), 200, 100)


def write_captions(folder, count=8, name="COCO_{:06}.jpg", has_ids=True):
    images = [
        {"filename": name.format(n), "split": "train", "sentences": [{"raw": f"Dog {n} runs"}] * 5}
        | ({"cocoid": n} if has_ids else {})
        for n in range(count)
    ]
    (folder / "captions.json").write_text(json.dumps({"images": images}))
    return folder / "captions.json"


def from_rows(folder, rows, out="data", **options):
    (folder / "features.tsv").write_bytes(b"".join(rows))
    return keras_vscap.import_features(write_captions(folder), folder / "features.tsv", folder / out, **options)


def stored(manifest, name="regions", split="train"):
    (batch,) = read_batches(manifest, split, 100, dict)
    parts = zip(batch["image"].numpy(), batch[name].numpy(), batch["mask"].numpy(), strict=True)
    return {image.decode(): values[mask] for image, values, mask in parts}


def assert_holds(manifest, names):
    found = stored(manifest)
    assert set(found) == set(names.values())
    for number, name in names.items():
        np.testing.assert_array_equal(found[name], np.vstack([vectors(number).mean(0), vectors(number)]).astype("f2"))


def test_rows_of_several_files_follow_their_mean(tmp_path, vscap):
    (tmp_path / "a.tsv").write_bytes(b"".join(map(row, [7, 99, 0, 3])))
    (tmp_path / "b.tsv.1").write_bytes(b"".join(map(row, range(7))).replace(b"\r", b"").strip())
    paths = [tmp_path / "a.tsv", tmp_path / "b.tsv.1"]
    assert vscap("prepare", write_captions(tmp_path), "--features", *paths, "--out", tmp_path / "data")[::2] == (0, "")
    manifest = keras_vscap.CaptionDataset(tmp_path / "data").manifest
    assert_holds(manifest, {n: f"COCO_{n:06}.jpg" for n in range(8)})
    assert manifest.encoder["regions"] == {"kind": "imported", "most": 4}
    np.testing.assert_allclose(stored(manifest, "boxes")["COCO_000000.jpg"], [[0, 0, 1, 1], [0.1, 0.1, 0.5, 1]])


@pytest.mark.parametrize(
    "bad",
    [
        *(row(0)[:length] + b"\n" for length in (1, 9, 20, -3, -6, -18)),
        row(0)[:-9] + b"!" + row(0)[-8:],
        row(0).replace(b"\t200\t", b"\t0\t"),
        tsv_row(0, np.full((1, SIZE), np.nan), np.ones((1, 4))),
        tsv_row(0, np.full((1, SIZE), 1e6), np.ones((1, 4))),
        tsv_row(0, np.ones((2, SIZE)), np.ones((3, 4))),
        b"",
    ],
)
def test_a_bad_row_is_skipped_and_named(tmp_path, caplog, bad):
    manifest = from_rows(tmp_path, [bad, *map(row, range(1, 8))])
    assert (manifest.count("train"), list(manifest.skipped)) == (7, ["COCO_000000.jpg"])
    assert manifest.encoder["feature_size"] == SIZE and "COCO_000000.jpg" in caplog.text


def test_a_whole_row_mends_a_cut_off_one_and_a_changed_one_is_noticed(tmp_path):
    rows = [row(0)[:30] + b"\n", *map(row, range(8))]
    assert not from_rows(tmp_path, rows).skipped
    with pytest.raises(InputError, match="--overwrite"):
        from_rows(tmp_path, [tsv_row(0, vectors(4), np.ones((1, 4))), *rows])


def test_array_files_are_read_without_unpickling(tmp_path):
    (folder := tmp_path / "features").mkdir()
    for number in range(3, 12):
        np.savez_compressed(folder / f"dog{number}", **{"feat" if number % 2 else "z": vectors(number), "other": 1})
    np.save(folder / "dog0.npy", vectors(0)[0])
    np.save(folder / "dog1.jpg.npy", vectors(1)[None])
    np.savez(folder / "dog2", vectors(2))
    np.savez(folder / "dog9", feat=np.array([{}], object))
    (folder / "dog10.npz").write_bytes((folder / "dog10.npz").read_bytes()[:99])
    np.save(whole := io.BytesIO(), vectors(11))
    with zipfile.ZipFile(folder / "dog11.npz", "w") as archive:
        archive.writestr("feat.npy", whole.getvalue()[:-4])
    manifest = keras_vscap.import_features(write_captions(tmp_path, 12, "a/dog{}.jpg"), folder, tmp_path / "data")
    assert_holds(manifest, {n: f"a/dog{n}.jpg" for n in range(9)})
    assert set(manifest.skipped) == {"a/dog9.jpg", "a/dog10.jpg", "a/dog11.jpg"}

    (tmp_path / "boxes").mkdir()
    np.save(tmp_path / "boxes/dog0.npy", np.ones((1, 4)))
    with pytest.raises(InputError, match="no boxes"):
        keras_vscap.import_features(tmp_path / "captions.json", [tmp_path / "boxes", folder], tmp_path / "other")


@pytest.mark.parametrize("name", ["{}.jpg", "COCO_val2014_{:012}.jpg"])
def test_without_ids_names_find_the_rows(tmp_path, name):
    (tmp_path / "a.tsv").write_bytes(b"".join(map(row, range(8))))
    captions = write_captions(tmp_path, name=name, has_ids=False)
    manifest = keras_vscap.import_features(captions, tmp_path / "a.tsv", tmp_path / "data")
    assert_holds(manifest, {n: name.format(n) for n in range(8)})


@pytest.mark.parametrize(
    ("name", "contents", "options", "message"),
    [
        ("{}.jpg", row(50), [], "no features for any photo"),
        ("{}/1.jpg", row(1), [], "no features for any photo"),
        ("{}.jpg", base64.b64decode("UEsDBA==") * 9, [], "not a TSV file"),
        ("{}.jpg", None, [], "no file or folder"),
        ("{}.jpg", row(1), ["--most-boxes", 3], "--most-boxes is for photos"),
        ("{}.jpg", row(1), ["--no-captions"], "not a list of photos"),
    ],
)
def test_mistakes_are_told(tmp_path, vscap, name, contents, options, message):
    if contents:
        (tmp_path / "a.tsv").write_bytes(contents)
    captions = write_captions(tmp_path, name=name, has_ids=False)
    status, _, messages = vscap(
        "prepare", captions, "--features", tmp_path / "a.tsv", "--out", tmp_path / "d", *options
    )
    assert status == 1 and message in messages


def test_memory_holds_only_a_few_rows(tmp_path):
    with (tmp_path / "a.tsv").open("wb") as file:
        file.writelines(tsv_row(number, np.full((36, 2048), number), np.ones((36, 4))) for number in range(100))
    from_rows(tmp_path, map(row, range(8)), "imports")
    tracemalloc.start()
    keras_vscap.import_features(write_captions(tmp_path, 100), tmp_path / "a.tsv", tmp_path / "data")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6 < (tmp_path / "a.tsv").stat().st_size / 7


@pytest.mark.slow
def test_a_model_reads_such_features_and_refuses_photos(tmp_path, pictures, vscap):
    data = keras_vscap.CaptionDataset(from_rows(tmp_path, map(row, range(8))).folder)
    model, photo = tmp_path / "model.keras", pictures / "photos/test0.png"
    scramble(keras_vscap.VSLSTM(data.schema, **SMALL), scale=0.3).save_for_use(model)
    export = ["export", model, "--format", "tflite", "--out", tmp_path / "model.tflite"]
    for command in (["caption", photo, "--model", model], ["explain", photo, "--model", model], export):
        status, _, messages = vscap(*command)
        assert status == 1 and "imported features, so it cannot take a photo" in messages
    assert vscap(*export, "--decoder-only")[0] == 0
    for path in (model, tmp_path / "model.tflite"):
        assert len(keras_vscap.evaluate(path, tmp_path / "data", "train", meteor=False).results) == 8

    (tmp_path / "info.json").write_text(json.dumps({"images": [{"file_name": "new.jpg", "id": 1}]}))
    arguments = (tmp_path / "info.json", tmp_path / "features.tsv")
    unseen = keras_vscap.import_features(*arguments, tmp_path / "unseen", has_captions=False)
    assert [(entry.image_id, entry.captions) for entry in unseen.entries("test")] == [(1, [])]
    assert vscap("evaluate", model, unseen.folder, "--results", tmp_path / "results.json")[0] == 0
    assert [result["image_id"] for result in json.loads((tmp_path / "results.json").read_bytes())] == [1]
    with pytest.raises(InputError, match="other features"):
        keras_vscap.evaluate(model, from_rows(tmp_path, map(row, range(8)), "other", name="vinvl").folder, "train")
