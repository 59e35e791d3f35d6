from collections import Counter
from itertools import pairwise

import pytest

from tfrecords_tools.errors import InputError
from tfrecords_tools.holdout import held_out_sizes, hold_out


def split(count, earlier=None, stated=None, copies=1, **sizes):
    photos = {f"{n}-{copy}.jpg": f"digest {n}" for n in range(count) for copy in range(copies)}
    return hold_out(dict.fromkeys(photos, stated), photos, sizes, earlier or {})


def trained(splits):
    return {image for image, name in splits.items() if name == "train"}


@pytest.mark.parametrize(("count", "least", "most"), [(49, 0, 0), (586, 70, 110), (1500, 75, 125), (8000, 350, 450)])
def test_usual_sizes(count, least, most):
    counts = Counter(split(count).values())
    assert least <= counts["val"] <= most and least <= counts["test"] <= most


def test_a_hundred_photos_are_enough_to_choose_an_epoch():
    assert all(Counter(split(count).values())["val"] >= 20 for count in range(100, 200))


def test_from_a_hundred_photos_even_a_new_data_set_holds_out_no_earlier_training_photo():
    for smaller, larger in pairwise(map(split, [100, 101, 120, 150, 400, 700, 1000, 2500])):
        assert trained(smaller) <= trained(larger)


def test_an_update_moves_no_photo():
    splits = {}
    for count in (10, 49, 51, 99, 130, 3000):
        earlier, splits = splits, split(count, splits)
        assert earlier.items() <= splits.items()


def test_copies_share_a_split():
    splits = split(200, copies=2)
    assert all(splits[f"{n}-0.jpg"] == splits[f"{n}-1.jpg"] for n in range(200))
    assert len(set(splits.values())) == 3


def test_chosen_sizes():
    assert Counter(split(40, val=5, test=0.25).values()) == {"train": 25, "val": 5, "test": 10}
    assert Counter(split(200, stated="train", val=30).values()) == {"train": 170, "val": 30}
    assert set(split(200, stated="train").values()) == set(split(200, split(200), val=0, test=0).values()) == {"train"}
    with pytest.raises(InputError, match="none of the 40 photos for training"):
        split(40, val=20, test=0.5)


def test_a_larger_size_takes_no_earlier_training_photo(caplog):
    assert trained(split(45, split(40), test=10)) == trained(split(40))
    assert "5 photos, not 10" in caplog.text


@pytest.mark.parametrize("size", [-1, 1.5, float("nan"), float("inf")])
def test_unusable_sizes(size):
    with pytest.raises(InputError, match="--val-size must be"):
        held_out_sizes(size, None, {})


def test_a_size_for_a_stated_split_is_refused():
    with pytest.raises(InputError, match="already give a test split"):
        held_out_sizes(5, 5, {"a.jpg": "test"})
