import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfrecords_tools.captions import Caption, Columns, read_captions
from tfrecords_tools.captions.entries import SPREADSHEET_ERRORS
from tfrecords_tools.errors import InputError

PAIRS = [("a.jpg", "A dog runs"), ("b.jpg", "A cat sits")]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "captions.txt"

    def read(text, encoding="utf-8", keep_empty=False, **columns):
        path.write_bytes(text.encode(encoding))
        return read_captions(path, Columns(**columns), keep_empty=keep_empty)

    return read


def pairs(file):
    return [caption[:2] for caption in file.captions]


@pytest.mark.parametrize(
    "text",
    [
        "image,caption\na.jpg,A dog runs\nb.jpg,A cat sits",
        "a.jpg#0\tA dog runs\nb.jpg#12\tA cat sits\n",
        "A dog runs;a.jpg\nA cat sits;b.jpg\n",
        "image_name| comment_number| comment\na.jpg| 0| A dog runs\nb.jpg| 0| A cat sits\n",
        "My photos, 2024\n,\n\nCAPTION,Notes,File Name\nA dog runs,not sharp,a.jpg\n,,\nA cat sits,,b.jpg\n",
        "sep=;\nBild;Beschreibung\na.jpg;A dog runs\nb.jpg;A cat sits\n",
        "[draft] photos\n1,a.jpg,A dog runs,cc0\n2,b.jpg,A cat sits,cc0\n",
        ",image,caption,comment\n0,a.jpg,A dog runs,too dark\n1,b.jpg,A cat sits,very good\n",
        "image,caption\na.jpg,A dog runs\n\ufeffimage,caption\nb.jpg,A cat sits\n",
        'image, caption\n./a.jpg, "A dog runs"\n.\\b.jpg, "A cat sits"\n',
        "image,caption,\na.jpg,A dog runs,blurred\nb.jpg,A cat sits,\n",
    ],
)
def test_layouts_give_the_same_captions(read, text):
    file = read(text)
    assert pairs(file) == PAIRS
    assert file.skipped == []


@pytest.mark.parametrize("text", ["NA", "null", "007", "1e3", '"Stop" sign', 'A 12" pizza', "一只狗", "[sic]"])
def test_captions_stay_text(read, text):
    assert read(f"image,caption\na.jpg,{text}\n").captions == [Caption("a.jpg", text)]


def test_stray_quotes_do_not_swallow_rows(read):
    file = read('a.jpg\t"An open quote\nb.jpg\tA plain row\nc.jpg\tA pizza of 12"\n')
    assert [caption.text for caption in file.captions] == ['"An open quote', "A plain row", 'A pizza of 12"']


@pytest.mark.parametrize("header", ["image,caption", "image,caption,,"])
def test_unquoted_commas_belong_to_a_last_caption(read, header):
    assert pairs(read(f"{header}\na.jpg,A dog, running,\n")) == [("a.jpg", "A dog, running")]


def test_several_captions_in_a_row(read):
    expected = [("a.jpg", "One"), ("a.jpg", "Two")]
    assert pairs(read("image,Caption 1,Caption 2,Caption 3\na.jpg,One,Two,\n")) == expected
    assert pairs(read('raw,filename\n"[""One"", ""Two""]",a.jpg\n')) == expected
    assert pairs(read("image\tcaptions\na.jpg\t['One', 'Two']\n")) == expected


def test_splits_and_styles(read):
    file = read("image,caption,split,style\na.jpg,Hi,RestVal,funny\nb.jpg,Ho,dev,\nc.jpg,Ha,,\n")
    assert [caption[2:4] for caption in file.captions] == [("train", "funny"), ("val", None), (None, None)]
    assert read("a.jpg,test,Dog\n").captions == [Caption("a.jpg", "Dog", "test")]


def test_broken_rows_are_named_by_line_in_one_warning(read, caplog):
    file = read('image|n|caption\na.jpg|0|"Two\nlines"\nb.jpg| 4  A dog\nc.jpg|0|\nd.jpg|0|Ok\ne.jpg|0|Ok\n')
    assert [reason.split(":")[0] for reason in file.skipped] == ["line 4", "line 5"]
    assert len(caplog.records) == 1 and "line 4" in caplog.text


def test_a_broken_first_row_is_not_a_title(read):
    assert read("a.jpg#0 A dog\nb.jpg#0\tA cat\nc.jpg#0\tA cow\n").skipped[0].startswith("line 1:")


def test_a_guess_against_a_header_is_said_aloud(read, caplog):
    read("image,author\na.jpg,Jane Doe\n")
    assert "'author' as the caption" in caplog.text


def test_options_choose_columns(read):
    text = "Datei;de;en;Teil;Ton\na1;Ein Hund;A dog;test;dry\n"
    file = read(text, image="datei", caption="en", split="Teil", style="Ton")
    assert file.captions == [Caption("a1", "A dog", "test", "dry")]
    assert pairs(read("a.jpg,Ein Hund,A dog\n", caption="3")) == [("a.jpg", "A dog")]
    with pytest.raises(InputError, match="--caption-column fr is not among the columns: Datei, de"):
        read(text, caption="fr")


def test_empty_captions_can_be_kept(read):
    assert pairs(read("image,caption\na.jpg,\n", keep_empty=True)) == [("a.jpg", "")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,de,en\na.jpg,Ein Hund,A dog\n", "columns de, en. Choose one with --caption-column"),
        ("image,text,description\na.jpg,A dog,A pet\n", "columns text, description"),
        ("a.jpg,A dog, running\n", "columns 2, 3"),
        ("image,width\na.jpg,640\n", "no caption among the columns image, width"),
        ("image,caption\na.jpg,\nb.jpg,\nc.jpg,Hi\n", "2 of 3 entries.*line 2.*\nLooked for .* column image"),
        ("image,caption,split\na.jpg,Hi,fold1\n", "'fold1' is not train, val or test"),
        ("image,caption\n", "no captions found"),
        (",,\n\n", "empty"),
        ("PK\0\0zip", "not a text file"),
        pytest.param("a.jpg," + "x " * 6000, "limit of 10,000 characters", id="long caption"),
        pytest.param("a.jpg," + "x" * 1_000_001, "line 1 is over the limit", id="long line"),
    ],
)
def test_errors_name_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_other_encodings_are_refused(read):
    with pytest.raises(InputError, match=r"line 2\). Save it as UTF-8"):
        read("image,caption\na.jpg,Un café noir\n", encoding="cp1252")


def test_real_files(shared):
    tokens = shared / "flickr8k/Flickr8k.token.txt"
    flickr8k = read_captions(tokens)
    lines = tokens.read_text(encoding="utf-8").splitlines()
    assert pairs(flickr8k) == [(line.split("#")[0], line.split("\t")[1].strip()) for line in lines]
    kaggle = read_captions(shared / "samples/captions/kaggle_flickr8k_captions.txt")
    assert set(kaggle.captions) <= set(flickr8k.captions)
    flickr30k = read_captions(shared / "samples/captions/flickr30k_results.csv")
    assert [reason[:8] for reason in flickr30k.skipped] == ["line 12:"]


letters = st.characters(exclude_categories=["Cs"], exclude_characters="\0\r\ufeff")
texts = st.text(letters | st.sampled_from(',;|\t"\n '), min_size=1).map(str.strip).filter(bool)
texts = texts.filter(lambda text: text not in SPREADSHEET_ERRORS)  # those are no captions, and have their own test
names = st.from_regex(r"[a-zé犬]([a-z0-9 _]{0,6})\.(jpg|PNG)", fullmatch=True)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    rows=st.lists(st.tuples(names, texts), min_size=1, max_size=5),
    separator=st.sampled_from(",;|\t"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    step=st.sampled_from([1, -1]),
    header=st.booleans(),
)
def test_reads_what_a_csv_writer_wrote(read, rows, separator, line_end, quoting, encoding, step, header):
    if not header:
        rows = [(name, f"A {text}") for name, text in rows]
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows(row[::step] for row in [("Image", "Caption")] * header + rows)
    assert pairs(read(out.getvalue(), encoding)) == rows


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(st.lists(st.sampled_from([*",;|\t\n\"'[]{} 1\xa0", "a.jpg", "#0", "image", "caption", "test", "A dog"])))
def test_any_text_gives_captions_or_an_input_error(read, pieces):
    try:
        file = read("".join(pieces))
    except InputError as error:
        assert str(error).count("\n") <= 1
    else:
        assert file.captions and all(caption.image and caption.text for caption in file.captions)
