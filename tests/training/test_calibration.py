"""The confidence: its fit on numbers whose truth is known, and what users get."""

import json
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit

import keras_vscap
from keras_vscap import CRUR, HadamardCaptioner
from keras_vscap.decoding.confidence import Calibration
from keras_vscap.decoding.options import UNSURE, DecodingOptions
from keras_vscap.demo import viewer
from keras_vscap.explaining.editing import Edits
from keras_vscap.explaining.explainer import Explainer
from keras_vscap.models.extending import extend
from keras_vscap.text import END, FIRST_WORD, PAD
from keras_vscap.training.calibration import sample, with_curve, with_domain, with_examples
from scripts.experiments.non_photos import TUNING, generate
from tests.toys import EVERYTHING, toy_batch, toy_model, toy_schema
from tfrecords_tools.errors import InputError
from tfrecords_tools.photos import load_photo

SIZE = 48


def kind_of_picture(seed, count, spread=1.0):
    """Vectors near a plane of the kind's own."""
    random = np.random.default_rng(seed)
    centre, plane = random.normal(size=SIZE), random.normal(size=(4, SIZE))
    steps = random.normal(size=(count, 4)) @ plane / 2 + 0.3 * random.normal(size=(count, SIZE))
    return (centre + spread * steps).astype(np.float32)


def familiar(calibration, vectors):
    return np.mean(calibration.familiarity(tf.constant(vectors)) > 0.5)


@pytest.fixture(scope="module")
def model(run):
    return keras_vscap.load_model(run)


def confidences(model, photos, **options):
    return np.array([found[0].confidence for found in model.candidates(photos, **options)])


@pytest.mark.parametrize("count", [20, 500])
def test_pictures_are_familiar_once_their_kind_has_been_learnt(count):
    photos, charts, noise = (kind_of_picture(seed, 1000) for seed in range(3))
    first = with_domain(Calibration(), photos[:count])
    assert familiar(first, photos[count:]) > 0.95 and familiar(first, charts) == 0
    tuned = with_domain(first, charts[:count])
    assert min(familiar(tuned, photos[count:]), familiar(tuned, charts[count:])) > 0.95
    assert familiar(tuned, noise) == 0
    assert with_domain(tuned, photos[:count]) is tuned  # as after SCST: the file does not grow


def test_pictures_that_are_all_alike_leave_room_for_an_int8_backbone():
    charts = kind_of_picture(0, 50, spread=0)
    calibration = with_domain(Calibration(), charts)
    assert familiar(calibration, charts + 0.4 * kind_of_picture(1, 1, spread=0)) == 1
    assert familiar(calibration, kind_of_picture(1, 50)) == 0


def test_a_few_examples_make_only_their_neighbours_familiar():
    start, kinds = (
        with_domain(Calibration(), kind_of_picture(0, 500)),
        [kind_of_picture(n, 4, 0.3) for n in range(1, 40)],
    )
    examples = np.stack([kind[0] for kind in kinds[:25]])
    tuned = with_examples(start, examples, region_variance=2 * SIZE)
    tuned = Calibration.from_config(json.loads(json.dumps(tuned.get_config())), SIZE)
    assert familiar(tuned, np.concatenate(kinds[:25])) > 0.95 and familiar(tuned, np.concatenate(kinds[25:])) == 0
    assert with_examples(tuned, examples, region_variance=2 * SIZE) is tuned


def test_what_is_forgotten_vouches_for_no_picture_and_no_name():
    photos, charts = (kind_of_picture(seed, 100) for seed in range(2))
    first = with_domain(Calibration(), photos)
    tuned = Calibration.from_config(with_domain(first.forgotten(), charts).get_config(), SIZE)
    assert familiar(tuned, photos) == 0 and familiar(tuned, charts) > 0.95
    assert tuned.domains[0].scale > with_domain(Calibration(), charts).domains[0].scale  # a closer edge
    assert np.median(tuned.familiarities(charts)[:, 1]) > 0.5  # the column that holds names back
    assert np.min(first.trust_in_names(charts)) == 1 and np.max(tuned.trust_in_names(photos)) < 0.01


def test_the_curve_gives_the_true_chance():
    random = np.random.default_rng(0)
    support = random.uniform(-5, 0, 4000).astype(np.float32)
    chance = expit(0.7 * support + 2)
    cider = 100.0 * (random.random(4000) < chance)
    calibration = with_curve(Calibration((EVERYTHING,)), support, cider)
    assert calibration.level == pytest.approx(cider.mean() / 2)
    np.testing.assert_allclose(calibration.confidence(tf.zeros([4000, 6]), support[:, None])[:, 0], chance, atol=0.03)

    assert with_curve(Calibration(), support, 100.0 * (support < -3)).slope > 0  # luck cannot turn it upside down
    unscored = with_curve(Calibration(), support - 2, None)
    assert unscored.level is None and expit(unscored.slope * -4.5 + unscored.bias) == pytest.approx(0.78, abs=0.02)


def test_support_is_the_mean_over_the_words_that_the_detector_knows():
    toy = toy_model(attributes=2)
    features = {"attributes": tf.constant([[0.5, 0.1], [0.9, 0.2]])}
    first, second, other = FIRST_WORD + np.arange(3)
    tokens = tf.constant(
        [[[first, other, second, END], [other, 2**30, END, PAD]], [[second, END, PAD, PAD]] * 2], "int32"
    )
    expected = np.log([[(0.5 * 0.1) ** 0.5, 0.001], [0.2, 0.2]])
    np.testing.assert_allclose(toy.support(features, tokens), expected, atol=0.01)


def test_a_run_ends_calibrated(model, pictures):
    photos = sorted((pictures / "photos").glob("test*.png"))
    assert model.calibration.level > 0
    assert confidences(model, photos).min() > 0.8
    regions = np.random.default_rng(0).normal(0, 3, (1, 5, model.schema.feature_size)).astype(np.float32)
    ((strange,),) = model.decode({"regions": regions, "mask": np.ones((1, 5), bool)}, DecodingOptions())
    assert strange.confidence < UNSURE


def test_the_calibration_travels_with_the_model(model, run, data):
    stored = model.calibration.get_config()
    assert len(stored["domains"]) == 1
    assert keras.saving.load_model(run / "model.keras").calibration.get_config() == stored
    assert extend(model, data)[0].calibration.get_config() == stored


@pytest.mark.slow
def test_a_real_backbone_tells_photos_from_charts_until_it_has_learnt_charts(shared):
    def pairs(pictures, text):
        pixels = np.stack([load_photo(picture, 224) for picture in pictures])
        return tf.data.Dataset.from_tensor_slices((pixels, [text] * len(pixels))).batch(8)

    photos, model = sorted((shared / "coco-sample").rglob("*.jpg")), keras_vscap.load_model("mobile")
    (charts,) = generate({"bars": TUNING["bar chart"]}, 9).values()
    tried, model.calibration = [photos[-1], charts[-1], np.zeros((224, 224, 3), np.uint8)], Calibration()
    model.calibrate(pairs(photos[:64], "A photo."))
    assert list(confidences(model, tried) < UNSURE) == [False, True, True]
    model.calibrate(pairs(charts[:8], "A chart."))
    assert list(confidences(model, tried) < UNSURE) == [False, False, True]
    assert model.calibration.level is None


def test_validation_pixels_set_the_level(run, pictures):
    model = keras_vscap.load_model(run)
    pixels, model.calibration = np.stack([load_photo(path, 224) for path in pictures.glob("*/val*")]), Calibration()
    pairs = tf.data.Dataset.from_tensor_slices((pixels, model.generate(pixels))).batch(8)
    model.calibrate(pairs.take(1), validation_data=pairs)
    assert model.calibration.level == pytest.approx(500)  # half of a perfect score
    with pytest.raises(InputError, match="takes a CaptionDataset"):
        model.calibrate("data/mine")


def test_a_large_split_is_sampled_all_along(model, data, monkeypatch):
    monkeypatch.setattr("keras_vscap.training.calibration.STORED_PHOTOS", 10)
    data = keras_vscap.CaptionDataset(data)
    texts = [batch["captions"][0, 0].numpy().decode() for batch in sample(model, data, "train")]
    references = list(data.references("train").values())
    assert texts == [references[tenth * 72 // 10][0] for tenth in range(10)]


def test_every_kind_of_captioner_has_a_confidence():
    schema = toy_schema()
    batch, members = toy_batch(schema), [toy_model(is_calibrated=True), toy_model(CRUR, seed=1, is_calibrated=True)]
    ensemble, options = keras_vscap.load_model(members), DecodingOptions(sample=True, n_best=2)
    found = ensemble.search(batch, options, tf.constant([0, 0]))
    theirs = [member.confidence(batch, found["tokens"]) for member in members]
    np.testing.assert_allclose(found["confidence"], np.mean(theirs, axis=0), atol=1e-6)

    hadamard = HadamardCaptioner(schema, hidden_size=4, snap=False)
    assert all(best.confidence == 0 for (best,) in hadamard.decode(batch, DecodingOptions()))
    hadamard.calibration = Calibration((EVERYTHING,))
    assert all(0 < best.confidence < 1 for (best,) in hadamard.decode(batch, DecodingOptions()))


def test_a_model_that_was_never_calibrated_vouches_for_nothing():
    stored = Path(__file__).parents[1] / "stored/1"
    old = keras_vscap.load_model(stored / "model.keras")
    assert old.calibration == Calibration()
    batch = next(iter(keras_vscap.CaptionDataset(stored / "data", schema=old.schema).features("train")))
    assert all(best.confidence == 0 for (best,) in old.decode(batch, DecodingOptions()))


def test_explanations_and_the_demo_tell_it(vscap, model, run, pictures):
    photo = pictures / "photos/test0.png"
    explained = json.loads(vscap("explain", photo, "--model", run, "--json")[1])
    assert explained["confidence"] == pytest.approx(confidences(model, [photo])[0], abs=1e-3)
    edited = Explainer(model, photo).explain(Edits.of(["blue"], ["red"]))
    searched = {found.text: found.confidence for found in next(model.candidates([photo], n_best=12))}
    assert edited.caption != edited.unedited.caption
    assert edited.confidence == pytest.approx(searched[edited.caption], abs=1e-3)  # the edit itself adds none
    assert "unsure" not in viewer.as_html(edited)
    assert "Confidence: 5%. <b>The model is unsure" in viewer.as_html(replace(edited, confidence=0.05))
