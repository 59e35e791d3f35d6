import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from keras_vscap.vision.description import EncoderDescription
from tfrecords_tools import writing
from tfrecords_tools.captions import Caption
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import sole_writer
from tfrecords_tools.manifest import Manifest
from tfrecords_tools.pipeline import read_batches
from tfrecords_tools.records import Regions, as_batch
from tfrecords_tools.sources import EncodedPhotos
from tfrecords_tools.splits import stated_splits


class Encoder:
    """Gives a photo one to three regions, made of its pixels."""

    image_size, batch_size = 4, 3

    def __init__(self, identity="pixels"):
        self.description, self.encoded = EncoderDescription(identity=identity, feature_size=12), 0

    def __call__(self, pixels):
        self.encoded += len(pixels)
        counts = [1 + int(image.sum()) % 3 for image in pixels]
        return [
            Regions(image.reshape(4, 12)[:n] / 7, np.full((n, 4), 0.5)) for image, n in zip(pixels, counts, strict=True)
        ]


@pytest.fixture
def photos(pictures, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "SHARD_RECORDS", 4)
    return shutil.copytree(pictures / "photos", tmp_path / "photos")


def captions(count):
    return [Caption(f"train{n}.png", f"caption {k} of {n}") for n in range(count) for k in range(1 + n % 3)]


def write(photos, rows, encoder=None, **options):
    source = EncodedPhotos(photos, encoder or Encoder())
    return writing.write_dataset(rows, stated_splits(rows), source, photos.parent / "data", **options)


def contents(manifest):
    return {path.name: path.read_bytes() for path in (manifest.folder / "shards").iterdir()}


def test_batches_hold_what_was_written_padded_and_masked(photos):
    manifest = write(photos, captions(10))
    (batch,) = read_batches(manifest, "train", 10, dict)
    entries = list(manifest.entries("train"))
    assert batch["captions"].to_list() == [[text.encode() for text in entry.captions] for entry in entries]
    expected = as_batch(list(EncodedPhotos(photos, Encoder()).regions(entries)))
    assert not expected["mask"].numpy().all()
    for name, values in expected.items():
        np.testing.assert_array_equal(batch[name], values)


def test_shuffling_shows_each_image_once_a_pass(photos):
    manifest = write(photos, captions(20))
    first, second = (
        list(b["image"].numpy()) for b in read_batches(manifest, "train", 20, dict, shuffle=True, seed=1, passes=2)
    )
    assert first != second and len(set(first)) == 20 and set(first) == set(second)


def test_unusable_photos_are_skipped_and_named_unless_most_are(photos, caplog):
    (photos / "train1.png").unlink()
    (photos / "train2.png").write_bytes((photos / "train2.png").read_bytes()[:99])
    manifest = write(photos, [*captions(10), Caption("../captions.csv", "outside")])
    assert (manifest.count("train"), set(manifest.skipped)) == (8, {"train1.png", "train2.png", "../captions.csv"})
    assert "Skipped 3 of 11" in caplog.text and "train2.png" in caplog.text
    with pytest.raises(InputError, match="2 of 3 photos cannot be used"):
        write(photos, captions(3), overwrite=True)
    assert Manifest.read(manifest.folder).count("train") == 8


def test_an_update_must_be_asked_for_and_encodes_only_what_is_new(photos):
    write(photos, captions(10))
    shutil.copy(photos / "val0.png", photos / "train3.png")
    mended, encoder = [row._replace(text=row.text.upper()) for row in captions(12)], Encoder()
    with pytest.raises(InputError, match="--overwrite"):
        write(photos, mended)
    updated = contents(write(photos, mended, encoder, overwrite=True))
    assert encoder.encoded == 3
    shutil.rmtree(photos.parent / "data")
    assert updated == contents(write(photos, mended))

    other = Encoder("other")
    write(photos, mended, other, overwrite=True)
    assert other.encoded == 12


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:40] + b"!" + data[41:], None])
def test_a_damaged_shard_is_an_error_until_prepare_mends_it(photos, damage):
    manifest = write(photos, captions(12))
    whole, shard, encoder = contents(manifest), manifest.shards[1].records_path(manifest.folder), Encoder()
    shard.write_bytes(damage(shard.read_bytes())) if damage else shard.unlink()
    with pytest.raises((InputError, tf.errors.DataLossError)):
        list(read_batches(manifest, "train", 4, dict))
    assert contents(write(photos, captions(12), encoder)) == whole and encoder.encoded == 4


def test_identical_photos_in_two_splits_are_reported(photos, caplog):
    shutil.copy(photos / "train0.png", photos / "test0.png")
    write(photos, [Caption("train0.png", "one", "train"), Caption("test0.png", "two", "test")])
    assert "train0.png (train) = test0.png (test)" in caplog.text


def with_copies(folder, count):
    """Different photos, each beside a copy of half its size."""
    for number in range(count):
        colours = np.random.default_rng(number).integers(0, 256, (5, 5, 3), np.uint8)
        photo = Image.fromarray(colours).resize((160, 120), Image.BICUBIC)
        photo.save(folder / f"{number}.png")
        photo.resize((80, 60)).save(folder / f"{number}.jpg", quality=85)
    return [Caption(f"{number}.{kind}", "A photo") for number in range(count) for kind in ("png", "jpg")]


def splits_of(manifest):
    return {entry.image: split for split in ("train", "val", "test") for entry in manifest.entries(split)}


def test_resized_copies_share_a_split(photos, caplog):
    splits = splits_of(write(photos, with_copies(photos, 20), sizes={"val": 4, "test": 4}))
    assert all(splits[f"{number}.png"] == splits[f"{number}.jpg"] for number in range(20))
    assert list(splits.values()).count("test") == 8 and not caplog.text


def test_a_new_copy_follows_its_photo(photos):
    rows = with_copies(photos, 20)
    first = splits_of(write(photos, rows[::2], sizes={"val": 4, "test": 4}))
    grown = splits_of(write(photos, rows, overwrite=True))
    assert all(grown[f"{number}.jpg"] == grown[f"{number}.png"] == first[f"{number}.png"] for number in range(20))


def test_copies_that_were_parted_before_stay_so_and_are_named(photos, caplog):
    rows = with_copies(photos, 2)
    parted = write(photos, [rows[0]._replace(split="test"), *rows[1:]])
    assert "0.jpg (train) = 0.png (test)" in caplog.text
    assert write(photos, rows) == parted


def test_an_update_moves_no_photo_and_the_same_call_again_changes_nothing(photos):
    trained = {entry.image for entry in write(photos, captions(45)).entries("train")}
    shutil.copy(photos / "train0.png", photos / "train60.png")
    for number in (50, 51, 52, 53, 54, 55):
        (photos / f"train{number}.png").write_bytes(b"not photo %d" % number)
    grown = write(photos, captions(72), overwrite=True)
    assert trained | {"train60.png"} <= {entry.image for entry in grown.entries("train")}
    assert len(trained) == 45 and grown.count("val") and grown.count("test")
    assert write(photos, captions(72)) == grown


def test_a_folder_of_other_files_or_in_use_is_left_alone(photos):
    with sole_writer(photos.parent / "data"), pytest.raises(InputError, match="Another command"):
        write(photos, captions(2))
    (photos.parent / "data/thesis.tex").touch()
    with pytest.raises(InputError, match="thesis.tex"):
        write(photos, captions(2), overwrite=True)


def test_a_newer_format_is_refused(photos):
    path = write(photos, captions(2)).folder / "manifest.json"
    path.write_text(json.dumps({"format_version": 3, "unknown": 1}))
    with pytest.raises(InputError, match="too new"):
        Manifest.read(path.parent)
