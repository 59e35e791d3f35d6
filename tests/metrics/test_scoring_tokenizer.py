import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_vscap.text.scored_words import tokenize

AWKWARD_ENGLISH = [
    "A dog (brown) [x] {y} isn't here, can't won't cannot gonna wanna.",
    "The dogs' toys, the dog's toy; \"hi\" 'hi' “hi” ‘hi’ dog’s don’t",
    "Mr. Smith at St. Paul's on Main st. in the U.S. etc. with No. 5 and no. more",
    "A T.V. at 5 p.m. shows the letter A. The b. next to it",
    "dog.cat dog,cat dog;cat dog., cat",
    "$5.00 5% 1,000 5:30 1/2 1 1/2 10-year-old 1950's '50s 2nd #5 #tag a@b.com 4x4 2.5mm 3.5-inch",
    "black/white b&w B&W a & b &amp; a+b a=b ** a_b ||| and/or 24/7 w/ www.x.com",
    "rock 'n' roll o'clock O'Neil ma'am y'all 'em hangin' I'm we'll DOG'S",
    "wait... what?! no!! a -- b a--b a—b -dog dog- -5 .5 :) £5 ½ 20° café",
]


def as_java_does(captions, java_tokenize):
    expected = java_tokenize({"all": captions})["all"]
    assert [tokenize(text) for text in captions] == [text.split() for text in expected]


def test_awkward_english_is_split_as_java_does(java_tokenize):
    as_java_does(AWKWARD_ENGLISH, java_tokenize)


def test_real_captions_are_split_as_java_does(flickr8k, coco, java_tokenize):
    as_java_does([text for texts in (flickr8k | coco).values() for text in texts], java_tokenize)


@pytest.mark.parametrize(
    ("caption", "words"),
    [
        ("The dog's ball isn't red.", "the dog 's ball is n't red"),
        ("一只狗在跑。", "一 只 狗 在 跑"),
        ("２匹の犬、Tシャツ！", "2 匹 の 犬 t シ ャ ツ"),
        ("สุนัขวิ่ง", "สุ นั ข วิ่ ง"),
        ("कुत्ता दौड़ रहा है।", "कुत्ता दौड़ रहा है"),
        ("سگ\u200cها، اینجا", "سگ\u200cها اینجا"),
        ("¿Que\u0301? «Собака» — бежит", "qué собака бежит"),
        ("개가 달린다.", "개가 달린다"),
    ],
)
def test_each_script_has_sensible_words(caption, words):
    assert tokenize(caption) == words.split()


@settings(derandomize=True, deadline=None, database=None)
@given(st.text() | st.text("a|'.\r\n\u2028\x85@/"))
def test_no_word_can_break_a_line_or_a_meteor_request(caption):
    for word in tokenize(caption):
        assert word.split() == [word]
        assert "||" not in word
