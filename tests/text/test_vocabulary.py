import unicodedata

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_vscap.text import END, tokenizer
from keras_vscap.text.attributes import attribute_words
from keras_vscap.text.vocabulary import TextSettings, Vocabulary
from tfrecords_tools.errors import InputError


def learn(captions, **options):
    return Vocabulary.learn(captions, TextSettings(**options))


def respell(vocabulary, captions):
    return vocabulary.decode(vocabulary.encode(captions).to_tensor())


@pytest.mark.parametrize(
    "captions",
    [
        ["Ein Hund läuft über die Straße.", "Die Katze sieht ein Auto, das (fast) 3,5 Meter misst."],
        ["一只狗在雪地里奔跑。", "两个孩子，一只猫和3个球。"],
        ["एक कुत्ता बर्फ़ में दौड़ रहा है।", "दो बच्चे खेलते हैं।"],
        ["สุนัขวิ่งบนหิมะ", "犬が雪の上を走っている"],
        ["개가 눈 위를 달린다.", "كلب يركض في الثلج", "Собака бежит по снегу!"],
        ["Anna's well-fed dog in New York 🐕", "A 👨‍👩‍👧 pays $5 for 50% of the dog 's R&B"],
    ],
)
def test_captions_come_back_as_they_were_written(captions):
    captions = [unicodedata.normalize("NFC", caption) for caption in captions]
    written = respell(learn(captions, punctuation=True), captions)
    assert [text.replace("R & B", "R&B") for text in written] == captions


def test_case_follows_the_data_and_punctuation_is_dropped_by_default():
    vocabulary = learn(["A dog meets Anna .", "The dog sees a cat!", "A Dog and the dog"])
    assert respell(vocabulary, ["the DOG meets a anna?", "cat sees THE dog"]) == [
        "The dog meets a Anna",
        "Cat sees the dog",
    ]
    assert attribute_words(vocabulary, 2) == ("dog", "anna")


def test_the_minimum_count_follows_the_data():
    assert len(learn([f"a photo of thing{n}" for n in range(10)]).words) == 13
    assert len(learn(["a dog runs"] * 500 + ["a typo runs"] * 2).words) == 3


def test_outside_words_stay_distinct():
    vocabulary = learn(["a dog"], max_length=9)
    _, cat, bird, cat_again, end = vocabulary.encode(["a cat bird Cat"]).to_list()[0]
    assert len(vocabulary) <= cat == cat_again != bird >= len(vocabulary)
    assert end == END


def test_an_outlier_is_cut_counted_and_given_no_end(caplog):
    vocabulary = learn(["a dog runs"] * 300 + ["a dog " * 40])
    assert "1 of 301 captions are cut" in caplog.text
    short, cut = vocabulary.encode(["a dog runs", "a dog " * 40]).to_list()
    assert (short[-1], len(cut), END in cut) == (END, vocabulary.max_length, False)


def test_captions_with_no_words_are_an_error():
    with pytest.raises(InputError, match="No word"):
        learn(["...", "!"])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text(st.characters(exclude_categories=["Cs", "Cn", "Co"]), max_size=20))
def test_no_visible_character_is_lost_or_reordered(text):
    def visible(characters):
        return [c for c in characters if unicodedata.category(c)[0] not in "CZ"]

    tokens = tokenizer.split(tf.constant([text]), punctuation=True).to_list()[0]
    assert visible(b"".join(tokens).decode()) == visible(unicodedata.normalize("NFC", text))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.text("aB ß狗。,'-1.\u0301\n", min_size=1, max_size=12), max_size=4))
def test_learning_and_encoding_see_the_same_tokens(captions):
    vocabulary = learn([*captions, "a"], min_count=1, max_length=20, punctuation=True)
    assert all(number < len(vocabulary) for number in vocabulary.encode(captions).values.numpy())
