import pytest

from tfrecords_tools.captions.sentences import read_sentences
from tfrecords_tools.errors import InputError

SENTENCES = ["Zwei Männer, ein Hund.", '"Stop" sign by a road', "犬が走る。"]
CLEAN = "\n".join(SENTENCES)
QUOTED = '"Zwei Männer, ein Hund."{0}\r\n"""Stop"" sign by a road"{0}\r\n犬が走る。{0}\r\n'
SAVED = {
    "clean": CLEAN.encode(),
    "Notepad": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": CLEAN.encode("utf-16"),
    "padded": ("\n\n" + CLEAN.replace("\n", " \t\n\n  ")).encode(),
    "repeated": f"{CLEAN}\n{CLEAN}".encode(),
    "Excel": ("Caption\r\n" + QUOTED.format("")).encode(),
    "empty columns": (QUOTED.format(";;") + ";;\r\n").encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(way, tmp_path):
    (tmp_path / "lines.txt").write_bytes(SAVED[way])
    rows = read_sentences(tmp_path / "lines.txt")
    assert [row.text for row in rows] == SENTENCES and len({row.image for row in rows}) == 3


@pytest.mark.parametrize(
    "contents, message",
    [
        (b" \n", "no sentences"),
        (b'["A dog runs."]', "JSON"),
        (b"image,caption\na.jpg,A dog runs.\nb.jpg,A cat sits.", "name photos"),
        (b"a.jpg#0\tA dog runs.", "name photos"),
        (b"A dog runs.\n2\tA cat sits.", "line 2 has several columns"),
        (b"id,sentence\n1,A dog runs.\n2,A cat sits.", "several columns"),
        (b",0\n0,A dog runs.\n1,A cat sits.", "numbered"),
        (b"1. A dog runs.\n2. A cat sits.", "numbered"),
        (b"id1,A dog runs.\nid1,A cat sits.", "start with ids"),
        (b"1 A dog runs.\n1 A pet runs.\n2 a cat sits.", "numbered"),
        (b'"A dog runs.\nA cat sits."', "opens on line 1"),
        (b"A dog runs. " * 1000, "line 1 is over the limit"),
        ("Zwei Männer".encode("cp1252"), "Save it as UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anything_else_is_refused_with_its_cause(contents, message, tmp_path):
    (tmp_path / "lines.txt").write_bytes(contents)
    with pytest.raises(InputError, match=message):
        read_sentences(tmp_path / "lines.txt")


@pytest.mark.parametrize(
    "lines",
    [
        ["A poster with pictures, text, and a logo.", "A dog runs."],
        ["2 dogs run.", "3 cats sit.", "2 men talk.", "3.5 inch disks"],
    ],
)
def test_sentences_that_look_like_a_header_or_ids_are_read(lines, tmp_path):
    (tmp_path / "lines.txt").write_text("\n".join(lines))
    assert [row.text for row in read_sentences(tmp_path / "lines.txt")] == lines
