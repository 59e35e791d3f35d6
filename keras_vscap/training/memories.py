"""Made-up pictures of the kinds that a model knows, with what it says of them.

They stand in for the data that it learnt from, which its user does not have. Fine-tuning rehearses them, and they show
afterwards whether the model has forgotten.
"""

from dataclasses import dataclass
from typing import Self

import keras
import numpy as np

from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.layers.attribute_detector import AttributeDetector
from keras_vscap.metrics.word_errors import content_words

FIRST_WORDS = 3  # at most, that a picture is drawn around. Its caption then gives words that go together.
RARITY = 0.5  # a word is drawn as often as its usual chance to this power, so that rare words get their turn
MOST_REGIONS = 37
REGION_SHARE = 0.3  # of the regions show each word
# A vector's variance comes from its words, from a scene that its picture's regions share, and from its own noise.
# With these shares, the detector is about as sure of a made-up picture as of a photo.
WHOLE_PHOTO_PARTS, REGION_PARTS = (0.25, 0.4, 0.35), (0.2, 0.35, 0.45)
CLEARNESS = (0.7, 1.7)  # the range of a factor on the words' part, from a cluttered scene to a close-up
AT_ONCE = 100
PROBES, PROBE_SEED = 100, 1  # other pictures than those that are rehearsed
LEAST_AGREEMENT = 0.4  # of the content words. SCST rewords captions, and still keeps more.


@dataclass(frozen=True, eq=False)
class Memories:
    regions: np.ndarray  # [pictures, regions, size]
    captions: list[str]

    @classmethod
    def of(cls, model: keras.Model, count: int = PROBES, seed: int = PROBE_SEED) -> Self:
        random, words = np.random.default_rng(seed), model.attribute_words
        regions = min(model.schema.encoder.region_count, MOST_REGIONS)
        chances = (np.float64(model.detector.usual(np.ones((1, regions), bool))[0]) + 1e-9) ** RARITY
        pictures, captions = [], []
        for _ in range(0, count, 2 * AT_ONCE):
            shown = np.zeros((min(AT_ONCE, count // 2), len(words)), np.float32)
            for row in shown:
                row[random.choice(len(words), 1 + random.integers(FIRST_WORDS), p=chances / chances.sum())] = 1
            for _ in ("of single words", "of whole captions"):
                pictures.append(draw_pictures(model.detector, shown, regions, random))
                captions += (written := _captions(model, pictures[-1]))
                shown = np.array([[word in said for word in words] for said in map(content_words, written)], np.float32)
        return cls(np.concatenate(pictures), captions)

    def agreement(self, model: keras.Model) -> float:
        """How many content words a model's captions now share with these, from 0 to 1 (Dice's coefficient)."""
        now = map(content_words, _captions(model, self.regions))
        pairs = list(zip(map(content_words, self.captions), now, strict=True))
        return 2 * sum(len(old & new) for old, new in pairs) / max(1, sum(len(old) + len(new) for old, new in pairs))

    def are_forgotten_by(self, model: keras.Model) -> bool:
        return self.agreement(model) < LEAST_AGREEMENT


def _captions(model: keras.Model, regions: np.ndarray) -> list[str]:
    features = {"regions": regions, "mask": np.ones(regions.shape[:2], bool)}
    return [found[0].text for found in model.decode(features, DecodingOptions())]


def draw_pictures(
    detector: AttributeDetector, shown: np.ndarray, regions: int, random: np.random.Generator
) -> np.ndarray:
    """Features [pictures, regions, size] in which the detector sees the attributes `shown` [pictures, attributes].

    They have the mean and variance that the detector stores. A word's weights point to where its photos lie.
    """
    scene = random.standard_normal(shown.shape, np.float32)[:, None]
    clearness = np.float32(random.uniform(*CLEARNESS, (len(shown), 1, 1)))

    def standardized(head: keras.layers.Dense, words: np.ndarray, parts: tuple[float, ...]) -> np.ndarray:
        directions = _unit(head.kernel.numpy().T)
        noise = random.standard_normal((*words.shape[:2], directions.shape[1]), np.float32)
        of_words, of_scene = (_unit(np.tensordot(each, directions, 1)) for each in (words, scene))
        word_weight, scene_weight, noise_weight = (share**0.5 for share in parts)
        return word_weight * clearness * of_words + scene_weight * of_scene + noise_weight * noise

    is_in_region = random.random((len(shown), regions - 1, shown.shape[1]), np.float32) < REGION_SHARE
    whole = standardized(detector.whole or detector.evidence, shown[:, None], WHOLE_PHOTO_PARTS)
    others = standardized(detector.evidence, shown[:, None] * is_in_region, REGION_PARTS)
    mean, deviation = detector.statistics(regions)
    return mean + deviation * np.concatenate([whole, others], axis=1, dtype=np.float32)


def _unit(vectors: np.ndarray) -> np.ndarray:
    """With a mean square of 1."""
    return vectors / np.sqrt(np.mean(vectors**2, axis=-1, keepdims=True) + 1e-12)
