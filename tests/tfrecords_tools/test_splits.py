from collections import Counter

import pytest

from tfrecords_tools.captions import Caption, read_captions
from tfrecords_tools.errors import InputError
from tfrecords_tools.matching import PhotoFolder
from tfrecords_tools.splits import stated_splits


def captions_of(*images):
    return [Caption(image, "A dog") for image in images]


@pytest.fixture
def lists(tmp_path):
    def lists(encoding="utf-8", **texts):
        for split, text in texts.items():
            (tmp_path / split).write_bytes(text.encode(encoding))
        return {split: tmp_path / split for split in texts}

    return lists


@pytest.mark.parametrize(
    ("image", "split"),
    [
        *[(f"{folder}/a.jpg", "val") for folder in ("val", "Valid", "validation", "dev", "val2017", "images/val")],
        *[(f"{folder}/a.jpg", "test") for folder in ("test", "test_set", "test/train", "eval", "Evaluation")],
        ("train/dogs/a.jpg", "train"),
        *[(name, None) for name in ("test.jpg", "test tubes/a.jpg", "/home/dev/a.jpg")],
    ],
)
def test_folders_state_splits(image, split):
    assert stated_splits(captions_of(image)) == {image: split}


def test_one_word_of_a_folders_name_states_a_split_only_in_a_layout_of_splits():
    assert list(stated_splits(captions_of("my_train/a.jpg", "my_test/b.jpg")).values()) == ["train", "test"]
    subjects = captions_of("test_tube/a.jpg", "bullet_train/b.jpg", "cat/c.jpg", "dog/d.jpg", "contest/e.jpg")
    assert set(stated_splits(subjects).values()) == {None}


@pytest.mark.parametrize("name", ["eval", "evaluation", "my_test"])
def test_a_hugging_face_folder_has_the_test_split_that_hugging_face_gives_it(tmp_path, name):
    for folder in ("train", name):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "metadata.csv").write_text(f"file_name,text\na.jpg,A dog in {folder}\n")
    assert [caption.split for caption in read_captions(tmp_path).captions] == ["train", "test"]


def test_only_folders_inside_the_photos_own_count(tmp_path):
    photos = tmp_path / "dev"
    for name in ("test/a.jpg", "b.jpg"):
        (photos / name).parent.mkdir(parents=True, exist_ok=True)
        (photos / name).touch()
    captions = captions_of(f"{photos}/test/a.jpg", f"{photos}/b.jpg")
    assert list(stated_splits(captions, photos=PhotoFolder(photos)).values()) == ["test", "train"]


def test_a_list_for_one_split_leaves_the_others_alone(lists):
    splits = stated_splits(captions_of("test/a.jpg", "val/b.jpg", "train/c.jpg"), lists(val="c.jpg"))
    assert splits == {"test/a.jpg": "test", "val/b.jpg": "train", "train/c.jpg": "val"}


def test_the_files_own_splits():
    captions = [Caption("a.jpg", "x"), Caption("a.jpg", "y", "test"), Caption("b.jpg", "z")]
    assert stated_splits(captions) == {"a.jpg": "test", "b.jpg": "train"}


def test_an_image_in_two_splits_is_an_error(lists):
    with pytest.raises(InputError, match=r"a.jpg \(train and test\)"):
        stated_splits([Caption("a.jpg", "x", "train"), Caption("a.jpg", "y", "test")])
    with pytest.raises(InputError, match=r"a.jpg \(train and val\)"):
        stated_splits(captions_of("a.jpg"), lists(train="a.jpg", val="A"))


def test_lists_overrule_the_file_and_report_what_is_left(lists, caplog):
    captions = [Caption(name, "x", "val") for name in ("a.jpg", "b.jpg", "c.jpg")]
    splits = stated_splits(captions, lists(train="a.jpg\nghost.jpg", test="b.jpg"))
    assert splits == {"a.jpg": "train", "b.jpg": "test"}
    assert "no caption: ghost.jpg" in caplog.text and "left out: c.jpg" in caplog.text


@pytest.mark.parametrize(
    "line", ["set/é 1.jpg", " .\\set\\É 1.JPG ", "e\u0301 1", '"é 1.jpg"', "0;é 1.jpg;", "/home/set/é 1.jpg", "42"]
)
def test_names_as_people_list_them(lists, line):
    captions = [Caption("set/é 1.jpg", "x", image_id=42), Caption("b.jpg", "y")]
    splits = stated_splits(captions, lists("utf-16", test=f"\r\n{line}\r\n"))
    assert splits == {"set/é 1.jpg": "test", "b.jpg": "train"}


@pytest.mark.parametrize(
    ("text", "message"),
    [("1.jpg", "could be a/1.jpg, b/1.jpg"), ("c/1.jpg", "names no captioned image"), ("\n", "empty")],
)
def test_unusable_lists(lists, text, message):
    with pytest.raises(InputError, match=message):
        stated_splits(captions_of("a/1.jpg", "b/1.jpg"), lists(val=text))


def test_flickr8k(shared):
    folder = shared / "flickr8k"
    words = {"train": "train", "val": "dev", "test": "test"}
    lists = {split: folder / f"Flickr_8k.{word}Images.txt" for split, word in words.items()}
    splits = stated_splits(read_captions(folder / "Flickr8k.token.txt").captions, lists)
    assert Counter(splits.values()) == {"train": 6000, "val": 1000, "test": 1000}
