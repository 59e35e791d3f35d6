import subprocess
import sys
from pathlib import Path

import pytest

from tfrecords_tools.captions import Caption, read_captions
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
    code = "import sys, tfrecords_tools.splits; print(*{'numpy', 'PIL', 'tensorflow'} & set(sys.modules))"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2], text=True)
    assert loaded.split() == []
