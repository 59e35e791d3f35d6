import subprocess
import sys
from pathlib import Path

import pytest

from tfrecords_tools.captions import Caption, Columns, read_captions
from tfrecords_tools.errors import InputError


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def test_text_beside_photos(tmp_path):
    write(tmp_path, dict.fromkeys(["a.v2.JPG", "sub/犬.png", "lone.jpg", "._a.jpg"], ""))
    write(tmp_path, {"a.v2.txt": "\ufeffOne, two\r\n\r\nThree\r\n", "sub/犬.png.txt": "一只狗"})
    file = read_captions(tmp_path)
    expected = [("a.v2.JPG", "One, two"), ("a.v2.JPG", "Three"), ("sub/犬.png", "一只狗")]
    assert [caption[:2] for caption in file.captions] == expected
    assert file.skipped == ["lone.jpg: no lone.txt beside it"]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("A goat stands.\n\nThe light is soft.\n", 1),
        ("一只山羊。\n\n光线柔和。", 1),
        ("A goat.\n**Light:**\nIt is soft.", 1),
        ("A goat, with\n- two horns\n- a bell", 1),
        ("A goat stands on a\nstone wall.", 1),
        ("A goat stands.\nA goat is on a wall.\n\n", 2),
        ("a goat stands\na goat on a wall\n", 2),
    ],
)
def test_a_caption_can_have_several_lines(tmp_path, text, count):
    write(tmp_path, {"a.jpg": "", "a.txt": text})
    texts = [caption.text for caption in read_captions(tmp_path).captions]
    assert len(texts) == count and " ".join(texts) == " ".join(text.split())


def test_caption_files_go_before_tags(tmp_path):
    write(tmp_path, {"a.jpg": "", "a.Caption": "A dog", "a.txt": "dog, solo", "b.png": "", "b.png.caption": "A cat"})
    assert read_captions(tmp_path).captions == [Caption("a.jpg", "A dog"), Caption("b.png", "A cat")]
    assert read_captions(tmp_path, Columns(caption="txt")).captions == [Caption("a.jpg", "dog, solo")]


def test_a_hugging_face_folder_is_read_through_its_metadata(tmp_path):
    write(tmp_path, {"a.jpg": "", "metadata.jsonl": '{"file_name": "a.jpg", "text": "Hi"}\n'})
    assert read_captions(tmp_path).captions == [Caption("a.jpg", "Hi")]


def test_a_folder_without_captions_and_a_missing_file(tmp_path):
    write(tmp_path, {"a.jpg": ""})
    with pytest.raises(InputError, match=r"Looked for photos with a \.txt"):
        read_captions(tmp_path)
    with pytest.raises(InputError, match="Cannot read"):
        read_captions(tmp_path / "absent.csv")


def test_readers_import_nothing_heavy():
    heavy = {"numpy", "PIL", "pyarrow", "openpyxl", "tensorflow"}
    code = f"import sys, tfrecords_tools.splits; print(*{heavy} & set(sys.modules))"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2], text=True)
    assert loaded.split() == []
