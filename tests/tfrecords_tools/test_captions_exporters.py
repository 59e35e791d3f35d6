"""Files as other tools write them, each holding the same three captions."""

import gzip
import io
import json
import pickle
import tarfile
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from tfrecords_tools.captions import Caption, Columns, read_captions
from tfrecords_tools.captions.parquet import unpack_photos
from tfrecords_tools.errors import InputError
from tfrecords_tools.matching import ImageIndex, PhotoFolder

PAIRS = [
    ("kite.jpg", "A kite, yellow and red, flies over a beach."),
    ("tram.jpg", "An old tram waits at a stop."),
    ("goat.jpg", "A goat stands on a wall, chewing."),
]
ASK = "Say what the photo shows."


@pytest.fixture
def read(tmp_path):
    def read(content, **columns):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / "captions").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_captions(tmp_path / "captions", Columns(**columns))

    return read


def pairs(file):
    return [caption[:2] for caption in file.captions]


def as_parquet(records):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), buffer)
    return buffer.getvalue()


def as_workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def as_rows(records):
    return [list(records[0]), *(list(record.values()) for record in records)]


def as_tsv(records):
    return "\n".join("\t".join(map(str, row)) for row in as_rows(records))


def as_lines(records):
    return "\n".join(map(json.dumps, records))


WRITERS = [json.dumps, as_lines, as_tsv, as_parquet, lambda records: as_workbook(Sheet1=as_rows(records))]
every_writer = pytest.mark.parametrize("write", WRITERS, ids=["json", "jsonl", "tsv", "parquet", "xlsx"])


@every_writer
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("constant", "real"),
    [("prompt", "label"), ("prompt", "response"), ("text", "answer"), ("caption", "target"), ("prompt", "Légende")],
)
def test_a_constant_column_is_not_the_caption(read, write, step, constant, real):
    records = [dict([("img", name), (constant, ASK), (real, text)][::step]) for name, text in PAIRS]
    assert pairs(read(write(records))) == PAIRS


def test_prompts_that_take_turns_are_not_the_caption(read):
    records = [{"image": f"{n}.jpg", "prompt": f"Say it, way {n % 3}", "label": f"A dog of {n}"} for n in range(9)]
    assert read(records).captions[0].text == "A dog of 0"
    swapped = [{"image": row["image"], "prompt": row["label"], "label": row["prompt"]} for row in records]
    assert read(swapped).captions[0].text == "A dog of 0"
    with pytest.raises(InputError, match="any of the columns text, label"):
        read([{"image": row["image"], "text": row["prompt"], "label": row["label"]} for row in records])


def test_nothing_but_a_constant_column(read, caplog):
    with pytest.raises(InputError, match="column prompt says the same for every photo"):
        read([{"image": name, "prompt": ASK} for name, _ in PAIRS])
    with pytest.raises(InputError, match="column caption says the same for every photo"):
        read([{"image": name, "caption": ASK, "author": f"Mr {name[:4]}"} for name, _ in PAIRS])
    assert read([{"image": name, "prompt": ASK} for name, _ in PAIRS], caption="prompt").captions[0].text == ASK
    read("image,caption\na.jpg,A dog\nb.jpg,A dog\n")
    assert "Every photo has the same caption" in caplog.text


@pytest.mark.parametrize("write", [json.dumps, as_lines])
@pytest.mark.parametrize("blank", [float("nan"), float("inf"), None, [float("nan")]])
def test_nan_is_no_caption(read, write, blank):
    records = [{"file_name": name, "text": text, "style": blank} for name, text in [*PAIRS, ("blank.jpg", blank)]]
    file = read(write(records))
    assert file.captions == [Caption(*pair) for pair in PAIRS] and "no caption for blank.jpg" in file.skipped[0]


@every_writer
def test_rejected_and_canned_captions_are_left_out_however_many(read, write):
    records = [
        {"image": name, "caption": caption, "is_rejected": caption == "Spam", "is_precanned": caption == "Too dark"}
        for name, text in PAIRS
        for caption in ("Spam", text, "Too dark", "Quality issues are too severe to recognize visual content.")
    ]
    file = read(write(records))
    assert (pairs(file), len(file.rejected), file.skipped) == (PAIRS, 9, [])


def turns(speaker, said, *pairs):
    return [{speaker: who, said: what} for who, what in pairs]


def upload(name):
    return f"/data/upload/4/0a1b2c3d-{name}"


def annotation(text, box="caption", cancelled=False):
    results = [{"type": "choices", "from_name": "sharp", "value": {"choices": ["Quite so"]}}]
    results += [{"type": "textarea", "from_name": box, "value": {"text": [text]}}]
    return {"was_cancelled": cancelled, "result": results}


RECORDS = {
    "LLaVA": lambda name, text: {
        "id": name[:4],
        "image": name,
        "conversations": turns("from", "value", ("human", ASK), ("gpt", text), ("human", "Sure?"), ("gpt", "Yes.")),
    },
    "LLaMA-Factory": lambda name, text: {
        "messages": turns("role", "content", ("system", "Be brief."), ("user", ASK), ("assistant", text)),
        "images": [name],
    },
    "parts": lambda name, text: {
        "messages": turns(
            "role",
            "content",
            ("user", [{"type": "image_url", "image_url": {"url": name}}, {"type": "text", "text": ASK}]),
            ("assistant", [{"type": "text", "text": text}]),
        )
    },
    "Qwen-VL": lambda name, text: {
        "conversations": turns("from", "value", ("user", f"Picture 1: <img>{name}</img>\n{ASK}"), ("assistant", text))
    },
    "Cauldron": lambda name, text: {"images": [{"path": name}], "texts": [{"user": ASK, "assistant": text}]},
    "Label Studio": lambda name, text: {
        "data": {"captioning": upload(name), "caption": f"A draft for {name[:4]}"},
        "annotations": [annotation("Oops", "words", cancelled=True), annotation(text, "words")],
    },
    "TRL": lambda name, text: {
        "images": [name],
        "prompt": turns("role", "content", ("user", ASK)),
        "completion": turns("role", "content", ("assistant", text)),
    },
    "Label Studio, hosted": lambda name, text: {
        "data": {"captioning": f"/storage-data/uploaded/?filepath=upload/4/0a1b2c3d-{name}"},
        "annotations": [annotation(text)],
    },
    "Label Studio, local": lambda name, text: {
        "data": {"image": f"/data/local-files/?d={name}"},
        "annotations": [annotation(text)],
    },
    "Label Studio, short": lambda name, text: {"captioning": upload(name), "id": 1, "caption": {"text": [text]}},
}


@pytest.mark.parametrize("write", [json.dumps, as_lines, as_parquet], ids=["json", "jsonl", "parquet"])
@pytest.mark.parametrize("tool", RECORDS)
def test_nested_records(read, write, tool):
    records = [RECORDS[tool](*pair) for pair in PAIRS]
    assert pairs(read(write(records))) == PAIRS
    assert pairs(read(write(records[:1]))) == PAIRS[:1]


def test_two_uploads_of_one_name_stay_apart(read):
    file = read("captioning,caption\n/data/upload/1/0000000a-a.jpg,A dog\n/data/upload/1/0000000b-a.jpg,A cat\n")
    assert [caption.image for caption in file.captions] == ["0000000a-a.jpg", "0000000b-a.jpg"]


def test_uploads_find_their_photos(tmp_path):
    for name in ("my dog (2).jpg", "0a1b2c3d-cat.jpg", "20240101-cow.jpg"):
        (tmp_path / name).touch()
    locate = PhotoFolder(tmp_path).locate
    assert [locate(name).name for name in ("my_dog_2.jpg", "cat.jpg")] == ["my dog (2).jpg", "0a1b2c3d-cat.jpg"]
    with pytest.raises(InputError, match="is not in"):
        locate("cow.jpg")


@pytest.mark.parametrize(
    ("name", "image", "image_id", "fits"),
    [
        ("71", "val2014/COCO_val2014_000000000071.jpg", None, True),
        ("71", "000000000071.jpg", None, True),
        ("COCO_val2014_000000000071.jpg", "71", None, True),
        ("COCO_val2014_000000000071.jpg", "val2017/000000000071.jpg", 71, True),
        ("a.jpg", "https://example.invalid/a.jpg?v=17", None, True),
        ("https://example.invalid/get?id=1", "https://example.invalid/get?id=2", None, False),
        ("71", "000000000071.jpg", 5, False),
        ("71", "VizWiz_val_00000071.jpg", None, False),
        ("train/071.jpg", "test/071.jpg", None, False),
    ],
)
def test_ids_find_the_photos_that_are_named_for_them(name, image, image_id, fits):
    assert ImageIndex([Caption(image, "", image_id=image_id)]).find(name) == ({image} if fits else set())


@pytest.mark.parametrize(
    "document",
    [
        {name: [{"image_id": 0, "id": 0, "caption": text}] for name, text in PAIRS},
        {"image": [name for name, _ in PAIRS], "caption": [text for _, text in PAIRS]},
        {"image": {n: pair[0] for n, pair in enumerate(PAIRS)}, "text": {n: pair[1] for n, pair in enumerate(PAIRS)}},
        {n: {"img": name, "caption": text} for n, (name, text) in enumerate(PAIRS)},
        {"gts": {name: [text] for name, text in PAIRS}, "res": {name: [f"A {name[:4]}"] for name, _ in PAIRS}},
        {"image_paths": [name for name, _ in PAIRS], "annotations": [text for _, text in PAIRS], "n": [0, 1, 2]},
        PAIRS,
        [{"image": "kite.jpg", "caption": PAIRS[0][1]}, *({"file_name": n, "text": text} for n, text in PAIRS[1:])],
    ],
)
def test_other_shapes_of_json(read, document):
    assert pairs(read(document)) == PAIRS


@pytest.mark.parametrize("keys", [("71", "72"), ("one", "two")])
@pytest.mark.parametrize("wrap", [lambda text: text, lambda text: {"caption": text}])
def test_pycocoevalcap_dictionaries(read, keys, wrap):
    file = read({key: [wrap(f"A dog {key}"), wrap(f"A pet {key}")] for key in keys})
    assert pairs(file) == [(key, f"A {word} {key}") for key in keys for word in ("dog", "pet")]


@pytest.mark.parametrize(
    "line", ["{} {}", "{}\xa0{}", "{}#en#0 {}", "{}#3   {}", "{}: {}", "{} - {}", '"{}" "{}"', "| {} | {} |"]
)
@pytest.mark.parametrize("header", [False, True])
def test_a_name_a_space_and_the_caption(read, line, header):
    rows = [("image", "caption")] * header + PAIRS + [("my dog, 2.JPG", "The dog of 1.jpg again")]
    file = read("\n".join(line.format(*row) for row in rows))
    assert (pairs(file), file.skipped) == (rows[header:], [])


def test_an_id_a_space_and_the_caption(read):
    rows = [(f"10{n}_ab", text) for n, (_, text) in enumerate(PAIRS)]
    assert pairs(read("\n".join(map(" ".join, rows)))) == rows


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("title", ["", "My photos\n", "Bild\tText\n"])
@pytest.mark.parametrize("first", ["https://example.invalid/a.jpg?w=3", "IMG_0001", "scans/red door.dng", "door"])
def test_first_rows_are_not_lost(read, step, title, first):
    rows = [(first, "a red door"), (first + "2", "a red gate"), *PAIRS]
    assert pairs(read(title + "\n".join("\t".join(row[::step]) for row in rows))) == rows


@pytest.mark.parametrize(
    "text",
    [
        "image,caption\nParis, 2019.jpg,A tower\nb.jpg,A cat\n",
        "Paris, 2019.jpg,A tower\nb.jpg,A cat\n",
        "Paris, 2019.jpg,A tower\n",
        "image, caption\nParis, 2019.jpg, A tower\n",
        "id,image,caption\n1,Paris, 2019.jpg,A tower\n2,b.jpg,A cat\n",
        "image,caption,split\nParis, 2019.jpg,A tower,test\n",
        "caption,image\nA tower,Paris, 2019.jpg\nA cat,b.jpg\n",
        "A tower\tParis, 2019.jpg\n",
    ],
)
def test_a_comma_in_a_name(read, text):
    file = read(text)
    assert (pairs(file)[0], file.skipped) == (("Paris, 2019.jpg", "A tower"), [])


def test_a_comma_in_a_caption_is_not_given_to_the_name(read):
    assert pairs(read("id,image,caption\n1,a.jpg,A dog, running\n")) == [("a.jpg", "A dog, running")]
    file = read("caption,image,split\nA dog, running,a.jpg,test\nA cat,b.jpg,test\n")
    assert pairs(file) == [("b.jpg", "A cat")] and "line 2: more cells" in file.skipped[0]


def test_a_list_as_numpy_prints_it(read):
    assert pairs(read('image,caption\na.jpg,"[\'One\' ""It\'s""\n \'Two\']"\n')) == [
        ("a.jpg", text) for text in ("One", "It's", "Two")
    ]


def test_a_list_with_nan_and_a_long_broken_one(read):
    assert pairs(read("a.jpg\t['A dog', nan]\n")) == [("a.jpg", "A dog")]
    with pytest.raises(InputError, match="over the limit"):
        read('image\tcaption\na.jpg\t["' + "\\\"'" * 100_000)


def test_short_first_rows_are_not_a_title_and_a_header(read):
    assert len(read("kite,Kite\ntram,Tram\ngoat.jpg,Goat\nb.jpg,Cat\nc.jpg,Cow\n").captions) == 5


def test_sheets(read):
    table = [["Holiday"], [], [None, "Photo", "Caption"], *([None, *pair] for pair in PAIRS)]
    assert pairs(read(as_workbook(Notes=[["Taken in May", "by me"]], Photos=table))) == PAIRS
    file = read(as_workbook(Train=PAIRS[:2], Test=PAIRS[2:]))
    assert [caption.split for caption in file.captions] == ["train", "train", "test"]
    with pytest.raises(InputError, match="the sheets en, de all name photos"):
        read(as_workbook(en=PAIRS, de=PAIRS))


def test_parquet_with_photos_inside(read):
    assert pairs(read(as_parquet([{"image": {"bytes": b"\xff", "path": n}, "text": t} for n, t in PAIRS]))) == PAIRS


@pytest.mark.parametrize("path", [None, "image.jpg"])
def test_photos_inside_parquet_are_unpacked_under_their_captions_names(read, tmp_path, path):
    file = read(as_parquet([{"image": {"bytes": text.encode(), "path": path}, "text": text} for _, text in PAIRS]))
    folder = unpack_photos(tmp_path / "captions", tmp_path / "photos")
    assert [(folder / caption.image).read_text() for caption in file.captions] == [text for _, text in PAIRS]


def test_a_photo_inside_parquet_is_never_written_outside_its_folder(read, tmp_path):
    paths = ["../up.jpg", f"{tmp_path}/up.jpg", "a.jpg"]
    read(as_parquet([{"image": {"bytes": b"\xff", "path": path}, "text": f"Of {path} here"} for path in paths]))
    unpack_photos(tmp_path / "captions", tmp_path / "photos")
    assert list(tmp_path.rglob("*.jpg")) == [tmp_path / "photos/a.jpg"]


def test_parquet_with_binary_strings_and_far_dates(read):
    columns = {"image": [name.encode() for name, _ in PAIRS], "caption": [text.encode() for _, text in PAIRS]}
    columns |= {"source": ["the web", "a book", "a friend"], "thumbnail": [b"\xff\xd8"] * 3}
    columns["taken"] = pa.array([2**60] * 3, pa.timestamp("ms"))
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    assert pairs(read(buffer.getvalue())) == PAIRS


@every_writer
def test_a_spreadsheets_error_is_no_caption(read, write):
    file = read(write([{"image": name, "caption": text} for name, text in [*PAIRS, ("a.jpg", "#N/A")]]))
    assert pairs(file) == PAIRS and "spreadsheet's error, #N/A" in file.skipped[0]


def test_a_merged_cell_belongs_to_all_its_rows(read):
    book = openpyxl.Workbook()
    for row in [["Holiday"], ["image", "caption"], ["a.jpg", "A dog"], [None, "A pet"], [], ["b.jpg", "A cat"]]:
        book.active.append(row)
    book.active.merge_cells("A1:B1")
    book.active.merge_cells("A3:A5")
    book.save(buffer := io.BytesIO())
    assert pairs(read(buffer.getvalue())) == [("a.jpg", "A dog"), ("a.jpg", "A pet"), ("b.jpg", "A cat")]


def test_a_workbooks_escapes_are_undone_once(read):
    strings = "<si><t>slide_x005F_x1024_y2.png</t></si><si><t>A dog_x0021_</t></si>"
    cells = '<row r="1"><c r="A1" t="s"><v>0</v></c><c r="B1" t="s"><v>1</v></c></row>'
    declared = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/></Types>'
    with zipfile.ZipFile(io.BytesIO(as_workbook(Sheet1=[]))) as empty:
        parts = {name: empty.read(name).decode() for name in empty.namelist()}
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", declared)
    parts["xl/sharedStrings.xml"] = f'<sst xmlns="{SHEET_MAIN_NS}">{strings}</sst>'
    parts["xl/worksheets/sheet1.xml"] = f'<worksheet xmlns="{SHEET_MAIN_NS}"><sheetData>{cells}</sheetData></worksheet>'
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as book:
        for name, content in parts.items():
            book.writestr(name, content)
    assert pairs(read(buffer.getvalue())) == [("slide_x1024_y2.png", "A dog!")]


def test_texts_of_boxes_are_no_captions(read):
    box = {"type": "textarea", "from_name": "caption", "value": {"text": ["left ear"], "x": 1, "y": 2}}
    tasks = [{"data": {"image": name}, "annotations": [{"result": [box]}]} for name, _ in PAIRS]
    with pytest.raises(InputError, match="describe boxes"):
        read(tasks)
    for task, (_, text) in zip(tasks, PAIRS, strict=True):
        task["annotations"][0]["result"] += annotation(text)["result"]
    assert pairs(read(tasks)) == PAIRS


def test_a_chosen_column_may_be_mostly_empty(read, caplog):
    table = "image,caption\na.jpg,A dog\nb.jpg,\nc.jpg,\n,\n"
    with pytest.raises(InputError, match="confirm the column with --caption-column"):
        read(table)
    assert pairs(read(table, caption="caption")) == [("a.jpg", "A dog")] and "skipped 2" in caplog.text


def test_a_shops_export(read, caplog):
    records = [
        {"Title": name[:4], "Body (HTML)": f"<p>Our {name[:4]}</p>", "Image Src": name, "Image Alt Text": text}
        for name, text in PAIRS
    ]
    assert pairs(read(as_tsv(records))) == PAIRS and not caplog.text
    read(as_tsv(records), caption="Body (HTML)")
    assert "3 captions in column Body (HTML) hold HTML tags" in caplog.text


@pytest.mark.parametrize(
    ("cell", "names"),
    [
        ("https://example.invalid/files/my%20cat.jpg?v=17", ["my cat.jpg"]),
        ("https://example.invalid/old/dog.jpg", ["old/dog.jpg"]),
        ("dog.jpg, my cat.jpg", ["dog.jpg", "my cat.jpg"]),
        ("https://example.invalid/dog.jpg,https://example.invalid/old/dog.jpg", ["dog.jpg", "old/dog.jpg"]),
        ("a.jpg, b.jpg", ["a.jpg, b.jpg"]),
        ("photos/old/dog.jpg", ["old/dog.jpg"]),
        ("others/dog.jpg", ["others/dog.jpg"]),
    ],
)
def test_addresses_galleries_and_paths_to_the_folder_find_their_photos(tmp_path, cell, names):
    (tmp_path / "photos/old").mkdir(parents=True)
    for name in ("my cat.jpg", "dog.jpg", "old/dog.jpg", "a.jpg, b.jpg"):
        (tmp_path / "photos" / name).touch()
    assert PhotoFolder(tmp_path / "photos").own_names([cell]) == {cell: names}


def test_a_name_that_two_photos_or_addresses_fit_is_never_guessed(tmp_path, caplog):
    (tmp_path / "photos/photos").mkdir(parents=True)
    (tmp_path / "photos/1.jpg").touch()
    (tmp_path / "photos/photos/1.jpg").touch()
    folder, urls = PhotoFolder(tmp_path / "photos"), [f"https://example.invalid/{shop}/1.jpg" for shop in "ab"]
    assert folder.own_names(urls) == {url: [url] for url in urls} and "Several addresses end in 1.jpg" in caplog.text
    with pytest.raises(InputError, match="could be"):
        folder.own_names(["photos/1.jpg"])


def archive(kind):
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w") as file:
            file.writestr("a.txt", "A dog")
    else:
        with tarfile.open(fileobj=buffer, mode="w") as file:
            file.addfile(tarfile.TarInfo("a.txt"))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (archive("tar"), "tar archive, such as a WebDataset shard. Unpack it"),
        (archive("zip"), "zip archive.* Unpack it"),
        (gzip.compress(b"a.jpg,A dog"), "compressed file. Unpack it"),
        (pickle.dumps(PAIRS), "pickle"),
        (b"<?xml version='1.0'?><photos/>", "XML or HTML. Save"),
        (as_parquet([{"image": "a.jpg"}])[:-9], "Parquet file is damaged"),
        (as_workbook(Sheet1=PAIRS)[:-99], "workbook or zip archive is damaged"),
    ],
    ids=["tar", "zip", "gzip", "pickle", "xml", "parquet", "xlsx"],
)
def test_what_is_not_read_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["metadata.jsonl", "metadata.csv", "metadata.parquet"])
@pytest.mark.parametrize("top", ["", "data/"])
def test_a_hugging_face_folder_gives_splits_and_paths(tmp_path, name, top):
    write = {"metadata.jsonl": as_lines, "metadata.csv": as_tsv, "metadata.parquet": as_parquet}[name]
    expected = []
    for (photo, text), folder, split in zip(
        PAIRS, ("train", "validation", "test"), ("train", "val", "test"), strict=True
    ):
        (tmp_path / top / folder).mkdir(parents=True)
        (tmp_path / top / folder / photo).touch()
        content = write([{"file_name": photo, "prompt": ASK, "label": text}])
        (tmp_path / top / folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        expected.append(Caption(f"{top}{folder}/{photo}", text, split))
    assert read_captions(tmp_path).captions == expected
