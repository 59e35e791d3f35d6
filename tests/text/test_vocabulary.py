import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_vscap.decoding.graph import word_numbers
from keras_vscap.decoding.outputs import read_trace
from keras_vscap.text import END, FIRST_WORD
from keras_vscap.text.attributes import attribute_words
from keras_vscap.text.scored_words import tokenize
from keras_vscap.text.tokens import Token, as_bytes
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
    assert respell(learn(captions), captions) == respell(ENGLISH, captions) == captions


SIGNS = [
    "Freezer at -18 °C with a 1/2 inch hose",
    "Sizes 10–12, .22 calibre, SKU AB_123",
    'A 12" plate, a "big" fork and a black/white mug (U.S. made).',
    "At 9 a.m. it is -5 degrees; the sign says 50% off!",
]
ENGLISH = learn(["A dog meets Anna.", "The dog sees a cat.", "a Dog and the dog", "A cat " * 40 + "x" * 500 + "."])
TEXT = st.text(st.characters(exclude_categories=["Cs", "Cn"]), max_size=20) | st.text(
    "aAdog .,'狗\u0301\n", max_size=20
)


def tidied(text):
    return unicodedata.normalize("NFC", re.sub("[\0\t-\r \x85\u2028\u2029]+", " ", text).strip(" "))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(TEXT, min_size=20, max_size=20), st.sampled_from([1, 3]))
def test_any_text_comes_back_whether_it_was_learnt_or_not(texts, min_count):
    expected = list(map(tidied, texts))
    assert respell(ENGLISH, texts) == expected
    assert respell(learn([*texts, *["A dog."] * 30], min_count=min_count), texts) == expected


def test_signs_and_rare_names_are_kept_and_frequent_words_are_whole():
    vocabulary = learn([*["A dog runs."] * 300, *SIGNS], min_count=5)
    assert respell(vocabulary, SIGNS) == SIGNS
    assert vocabulary.encode(["A dog runs."]).to_list() == [[*map(vocabulary.ids.get, ["a", "dog", "runs"]), END]]
    assert list(learn(["A Zyx-9 pump"] * 4 + ["A dog runs"] * 5000).ids) == ["a", "dog", "runs", "zyx-9", "pump"]


def test_flickrs_spaced_signs_go_back_on_their_words():
    captions = ["A dog 's ball , red .", "A .22 rifle ."]
    assert respell(learn(captions), captions) == ["A dog's ball, red.", "A .22 rifle."]


def test_punctuation_can_be_left_out():
    assert respell(learn(SIGNS, punctuation=False), SIGNS[2:3]) == [
        "A 12 plate a big fork and a black/white mug U.S made"
    ]


def test_attributes_are_words_whatever_their_case():
    assert attribute_words(ENGLISH, 3) == ("cat", "dog", "anna")


def test_any_run_of_bytes_is_spelled_as_valid_text():
    values = np.random.default_rng(0).choice(
        [0x41, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC2, 0xE0, 0xE1, 0xED, 0xF0, 0xF4], (3000, 6)
    )
    ids = {as_bytes(token.text): number for number, token in enumerate(ENGLISH.tokens, FIRST_WORD)}
    tokens = np.vectorize(lambda value: ids[bytes([value])])(values)
    assert ENGLISH.decode(tokens) == [bytes(row.tolist()).decode(errors="ignore") for row in values]


def test_a_reward_sees_the_scorers_words():
    captions = [*SIGNS, "A dog's DOG isn't a cat.", "A cat sees the dog.", "一只狗。", "a cat"]
    ids = ENGLISH.word_ids(ENGLISH.encode(captions).to_tensor().numpy())
    pairs = {
        pair
        for text, row in zip(captions, ids, strict=True)
        for pair in zip([*tokenize(text), END], row[row > 0], strict=True)
    }
    assert len(pairs) == len({word for word, _ in pairs}) == len({number for _, number in pairs})


def test_words_are_grouped_from_their_pieces():
    tokens = ENGLISH.encode(['Zoë sees a "big" dog, 犬.']).to_tensor()
    outputs = {"text": ENGLISH.spell(tokens).numpy(), "word_numbers": word_numbers(ENGLISH, tokens).numpy()}
    assert read_trace(outputs | {"attributes": None}, ()).words == ["Zoë", "sees", "a", '"big"', "dog,", "犬"]


@pytest.mark.parametrize("text", ['Zoë sees a "big" dog, 犬', "A dogs' DOG-house", "Ünï 1,000 🙂"])
def test_typed_words_get_the_tokens_that_training_gives_them(text):
    ids = ENGLISH.encode([text + ENGLISH.closing, f"a {text}{ENGLISH.closing}"]).to_list()
    assert ENGLISH.longest_matches(text, is_opening=True) == ids[0][:-1]
    assert (
        ENGLISH.longest_matches(f" {text}", is_opening=False)
        == ids[1][len(ENGLISH.longest_matches("a", is_opening=True)) : -1]
    )


def test_a_vocabulary_of_whole_words_keeps_outside_words_distinct():
    vocabulary = Vocabulary((Token("a", "A"), Token("dog", "Dog")), max_length=9, punctuation=False)
    _, cat, bird, cat_again, end = vocabulary.encode(["A cat, bird Cat."]).to_list()[0]
    assert len(vocabulary) <= cat == cat_again != bird >= len(vocabulary)
    assert end == END


def test_a_caption_over_the_limit_is_cut_between_words_counted_and_given_no_end(caplog):
    vocabulary = learn(["a dog runs"] * 300 + ["a Zoë " * 40], max_length=4, min_count=50)
    assert "1 of 301 captions are cut" in caplog.text
    short, cut = vocabulary.encode(["a dog runs", "a Zoë " * 40]).to_list()
    assert (short[-1], END in cut, vocabulary.decode([cut])) == (END, False, ["a Zoë a Zoë"])


def test_captions_with_no_words_are_an_error():
    with pytest.raises(InputError, match="No word"):
        learn(["...", "!"])
