from collections import Counter

import pytest

from tfrecords_tools.captions import Caption, read_captions
from tfrecords_tools.errors import InputError
from tfrecords_tools.splits import assign_splits


def captions_of(*images):
    return [Caption(image, "A dog") for image in images]


def numbered(count):
    return captions_of(*(f"{number}.jpg" for number in range(count)))


@pytest.fixture
def lists(tmp_path):
    def lists(encoding="utf-8", **texts):
        for split, text in texts.items():
            (tmp_path / split).write_bytes(text.encode(encoding))
        return {split: tmp_path / split for split in texts}

    return lists


def test_hashed_splits_are_stable_and_about_90_5_5():
    many = assign_splits(numbered(4000)[::-1])
    assert assign_splits(numbered(50)).items() <= many.items()
    counts = Counter(many.values())
    assert 150 < counts["val"] < 250 and 150 < counts["test"] < 250


def test_small_sets_are_all_for_training():
    assert set(assign_splits(numbered(49)).values()) == {"train"}


def test_the_files_own_splits():
    captions = [Caption("a.jpg", "x"), Caption("a.jpg", "y", "test"), Caption("b.jpg", "z")]
    assert assign_splits(captions) == {"a.jpg": "test", "b.jpg": "train"}


def test_an_image_in_two_splits_is_an_error(lists):
    with pytest.raises(InputError, match=r"a.jpg \(train and test\)"):
        assign_splits([Caption("a.jpg", "x", "train"), Caption("a.jpg", "y", "test")])
    with pytest.raises(InputError, match=r"a.jpg \(train and val\)"):
        assign_splits(captions_of("a.jpg"), lists(train="a.jpg", val="A"))


def test_lists_overrule_the_file_and_report_what_is_left(lists, caplog):
    captions = [Caption(name, "x", "val") for name in ("a.jpg", "b.jpg", "c.jpg")]
    splits = assign_splits(captions, lists(train="a.jpg\nghost.jpg", test="b.jpg"))
    assert splits == {"a.jpg": "train", "b.jpg": "test"}
    assert "no caption: ghost.jpg" in caplog.text and "left out: c.jpg" in caplog.text


@pytest.mark.parametrize(
    "line", ["set/é 1.jpg", " .\\set\\É 1.JPG ", "e\u0301 1", '"é 1.jpg"', "0;é 1.jpg;", "/home/set/é 1.jpg", "42"]
)
def test_names_as_people_list_them(lists, line):
    captions = [Caption("set/é 1.jpg", "x", image_id=42), Caption("b.jpg", "y")]
    splits = assign_splits(captions, lists("utf-16", test=f"\r\n{line}\r\n"))
    assert splits == {"set/é 1.jpg": "test", "b.jpg": "train"}


@pytest.mark.parametrize(
    ("text", "message"),
    [("1.jpg", "could be a/1.jpg, b/1.jpg"), ("c/1.jpg", "names no captioned image"), ("\n", "empty")],
)
def test_unusable_lists(lists, text, message):
    with pytest.raises(InputError, match=message):
        assign_splits(captions_of("a/1.jpg", "b/1.jpg"), lists(val=text))


def test_flickr8k(shared):
    folder = shared / "flickr8k"
    words = {"train": "train", "val": "dev", "test": "test"}
    lists = {split: folder / f"Flickr_8k.{word}Images.txt" for split, word in words.items()}
    splits = assign_splits(read_captions(folder / "Flickr8k.token.txt").captions, lists)
    assert Counter(splits.values()) == {"train": 6000, "val": 1000, "test": 1000}
