import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfrecords_tools.captions import Caption, Columns, read_captions
from tfrecords_tools.errors import InputError


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("json") / "captions"

    def read(document, keep_empty=False, **columns):
        path.write_text(document if isinstance(document, str) else json.dumps(document), encoding="utf-8")
        return read_captions(path, Columns(**columns), keep_empty=keep_empty)

    return read


def test_coco_joins_annotations_to_images(read):
    images = [{"id": 1, "file_name": "a.jpg"}, {"id": 2, "file_name": "b.jpg"}, {"id": 3}]
    annotations = [{"id": 9, "image_id": image_id, "caption": "Hi\n"} for image_id in (2, "1", 3, 4)]
    file = read({"images": images, "annotations": annotations})
    assert file.format == "COCO captions"
    assert file.captions == [Caption("b.jpg", "Hi", image_id=2), Caption("a.jpg", "Hi", image_id=1)]
    assert file.skipped == ["annotation 3: no photo name", "annotation 4: no image has the id 4"]


def test_coco_results_may_keep_empty_captions(read):
    results = [{"image_id": 7, "caption": "A dog"}, {"image_id": 8, "caption": ""}]
    assert read(results).captions == [Caption("7", "A dog", image_id=7)]
    file = read(results, keep_empty=True)
    assert (file.format, file.captions[1]) == ("COCO results", Caption("8", "", image_id=8))


def test_karpathy(read):
    sentences = [{"raw": "A dog.", "tokens": ["a", "dog"]}, {"tokens": ["a", "pet"]}]
    image = {"filepath": "val2014", "filename": "a.jpg", "split": "restval", "imgid": 0, "cocoid": 42}
    file = read({"images": [{**image, "sentences": sentences}]})
    assert file.format == "Karpathy"
    assert file.captions == [Caption("val2014/a.jpg", text, "train", None, 42) for text in ("A dog.", "a pet")]


@pytest.mark.parametrize(
    "text",
    [
        '{"file_name": "a.jpg", "text": "One"}\n\n{"file_name": "a.jpg", "text": "Two"}\n',
        '{"file_name": "a.jpg", "caption": ["One", "Two"]}',
        '[{"Image": {"path": "a.jpg"}, "captions": ["One", "Two"]}]',
        '{"version": 1, "data": [{"image": "a.jpg", "caption": ["One", "Two"]}]}',
        '{"a.jpg": ["One", "Two"]}',
        '{"a.jpg": "One", "a.jpg": {"caption": "Two"}}',
    ],
)
def test_shapes_give_the_same_captions(read, text):
    assert read(text).captions == [Caption("a.jpg", "One"), Caption("a.jpg", "Two")]


def test_bad_lines_are_skipped_and_named(read):
    good = '{"image": "a.jpg", "caption": "Hi"}\n'
    file = read('{"image": "a.j\n' + good * 3 + '{"image": "a.jpg", "caption": "\\ud83d"}\n7\n')
    assert len(file.captions) == 3
    assert [reason.split(":")[0] for reason in file.skipped] == ["line 1", "line 5", "line 6"]


def test_options_name_keys(read):
    records = [{"bild": "a.jpg", "satz": "Hund", "ton": "dry"}, {"bild": "b.jpg", "satz": "Katze"}]
    file = read(records, image="bild", caption="satz", style="ton")
    assert file.captions == [Caption("a.jpg", "Hund", style="dry"), Caption("b.jpg", "Katze")]
    with pytest.raises(InputError, match="--style-column tone is not among the columns: bild, satz, ton"):
        read(records, image="bild", caption="satz", style="tone")


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('{"annotations": [\n{"image_id": 1, "caption": "Hi"},\n{"image_', "broken or cut off.*line 3"),
        ('// mine\n[{"image_id": 1, "caption": "Hi"}]', "broken or cut off.*line 1"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        ({"images": [{"id": 1}], "annotations": [{"image_id": 1, "bbox": []}]}, "no caption among .*bbox"),
        ({"images": [{"id": 1, "file_name": name} for name in "ab"], "annotations": []}, "two images"),
        ({"train": [{}], "test": [{}]}, "found train, test"),
        ([], "no captions found"),
    ],
)
def test_errors_name_the_cause(read, document, message):
    with pytest.raises(InputError, match=message):
        read(document)


def test_real_files(shared):
    coco = read_captions(shared / "coco-sample/captions_train2017.json")
    assert len(coco.captions) == 650
    assert all(caption.image == f"{caption.image_id:012}.jpg" for caption in coco.captions)
    assert len(read_captions(shared / "samples/captions/karpathy_flickr8k_first15.json").captions) == 75


texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(texts, min_size=1, max_size=4), st.booleans())
def test_json_lines_keep_any_text(read, captions, escaped):
    lines = [json.dumps({"file_name": "a.jpg", "text": text}, ensure_ascii=escaped) for text in captions]
    assert [caption.text for caption in read("\n".join(lines)).captions] == captions


words = st.sampled_from(
    ["images", "annotations", "id", "image_id", "filename", "caption", "sentences", "split", "a.jpg"]
)
values = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(values)
def test_any_json_gives_captions_or_an_input_error(read, document):
    try:
        file = read(document)
    except InputError as error:
        assert str(error).count("\n") <= 1
    else:
        assert file.captions and all(caption.image and caption.text for caption in file.captions)
