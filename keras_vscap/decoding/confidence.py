"""How far to trust a caption: in the graph, from ops that every export format has."""

import base64
from dataclasses import dataclass, replace
from typing import Self, TypedDict

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.decoding.contract import Features
from keras_vscap.layers.pooling import masked_mean
from keras_vscap.text.vocabulary import known


class DomainConfig(TypedDict):
    mean: str
    axes: str
    scale: float


class CalibrationConfig(TypedDict):
    domains: list[DomainConfig]
    slope: float
    bias: float
    level: float | None
    steepness: float
    has_forgotten: bool


@dataclass(frozen=True, eq=False)
class Domain:
    """The pictures of one data set, as a Gaussian of low rank. Its edge is at a Mahalanobis distance of 1.

    With several means and no axes, it is a ball around each.
    """

    mean: np.ndarray  # float16 [size], or [balls, size]
    axes: np.ndarray  # float16 [rank, size]: the main directions, each as long as the share that it is forgiven
    scale: float  # of a squared step in any other direction

    def squared_distances(self, vectors: tf.Tensor) -> tf.Tensor:
        if self.mean.ndim > 1:
            offsets = tf.expand_dims(vectors, 1) - tf.cast(tf.constant(self.mean), tf.float32)
            return self.scale * tf.reduce_min(tf.reduce_sum(offsets * offsets, axis=2), axis=1)
        centred = vectors - tf.cast(self.mean, tf.float32)
        # Not a matrix product, which an int8 export would round: the difference below would magnify that.
        along = tf.reduce_sum(centred[:, None] * tf.cast(tf.constant(self.axes), tf.float32), axis=2)
        return self.scale * (tf.reduce_sum(centred * centred, axis=1) - tf.reduce_sum(along * along, axis=1))

    def get_config(self) -> DomainConfig:
        return {"mean": _packed(self.mean), "axes": _packed(self.axes), "scale": self.scale}

    @classmethod
    def from_config(cls, config: DomainConfig, size: int) -> Self:
        means, axes = _unpacked(config["mean"]).reshape(-1, size), _unpacked(config["axes"]).reshape(-1, size)
        return cls(means.reshape(size) if len(axes) else means, axes, float(config["scale"]))


@dataclass(frozen=True)
class Calibration:
    """confidence = familiarity × sigmoid(slope × support + bias). The defaults suit a detector that learnt COCO.

    Attributes:
        domains: The kinds of picture that the model can describe. With none it was never fitted, and is always 0.
        slope: Of the logistic curve.
        bias: Likewise.
        level: The CIDEr that the confidence is the chance of reaching. None if no validation photos have set it.
        steepness: At 12, familiarity falls from 0.9 to 0.1 as the squared distance grows by 44%.
        has_forgotten: Whether later training has undone what the model learnt first. Those domains are then gone.
    """

    domains: tuple[Domain, ...] = ()
    slope: float = 1.3
    bias: float = 3.4
    level: float | None = None
    steepness: float = 12.0
    has_forgotten: bool = False

    def confidence(self, vectors: tf.Tensor, support: tf.Tensor) -> tf.Tensor:
        """From `picture_vectors` and `word_support` to [images, captions]."""
        return self.familiarity(vectors)[:, None] * tf.sigmoid(self.slope * support + self.bias)

    def trust_in_names(self, vectors: tf.Tensor) -> tf.Tensor:
        """The factor of a named caption's confidence: [images].

        A name suits any picture, but the sentence around it needs the language that the model learnt first.
        """
        return tf.ones_like(vectors[:, 0]) if self.domains and not self.has_forgotten else self.familiarity(vectors)

    def familiarity(self, vectors: tf.Tensor) -> tf.Tensor:
        """Near 1 inside any domain, and near 0 outside them all: [images]."""
        return tf.reduce_max(self.familiarities(vectors), axis=1) if self.domains else tf.zeros_like(vectors[:, 0])

    def familiarities(self, vectors: tf.Tensor) -> tf.Tensor:
        """For each domain: [images, domains]. The first column is for what the model learnt first, even if forgotten.

        A model that was never calibrated has a column of ones, so that it still gives keywords.
        """
        first = [tf.zeros_like(vectors[:, :1])] if self.has_forgotten else []
        if not self.domains:
            return first[0] if first else tf.ones_like(vectors[:, :1])
        distances = tf.stack([domain.squared_distances(vectors) for domain in self.domains], axis=1)
        return tf.concat([*first, tf.sigmoid(-self.steepness * tf.math.log(tf.maximum(distances, 1e-3)))], axis=1)

    def forgotten(self) -> Self:
        """For a model that can no longer describe its domains."""
        return replace(self, domains=(), level=None, has_forgotten=True)

    def get_config(self) -> CalibrationConfig:
        domains = [domain.get_config() for domain in self.domains]
        return {
            "domains": domains,
            "slope": self.slope,
            "bias": self.bias,
            "level": self.level,
            "steepness": self.steepness,
            "has_forgotten": self.has_forgotten,
        }

    @classmethod
    def from_config(cls, config: CalibrationConfig, feature_size: int) -> Self:
        domains = tuple(Domain.from_config(domain, feature_size) for domain in config["domains"])
        return cls(
            domains,
            slope=float(config["slope"]),
            bias=float(config["bias"]),
            level=config["level"],
            steepness=float(config["steepness"]),
            has_forgotten=config.get("has_forgotten", False),
        )


def picture_vectors(features: Features) -> tf.Tensor:
    """The mean region, which tells kinds of picture apart better than the whole photo's vector does."""
    return masked_mean(tf.cast(features["regions"], tf.float32), features["mask"])


def word_support(attributes: tf.Tensor, columns: np.ndarray, tokens: tf.Tensor, least_chance: float) -> tf.Tensor:
    """The detector's mean log-probability of those of each caption's words that it looks for: [images, captions].

    The decoder's own probability is left out, since SCST, sampling, styles and forced words all shift it.

    Args:
        attributes: The probabilities [images, words].
        columns: By token, its attribute from 1 on, or 0.
        tokens: The captions [images, captions, steps].
        least_chance: Of any word.
    """
    found = tf.gather(columns, known(tokens, len(columns)))
    counted = tf.cast(found > 0, tf.float32)
    rows = tf.range(keras.ops.shape(attributes)[0])[:, None, None]
    chances = tf.gather(tf.reshape(attributes, [-1]), tf.maximum(found - 1, 0) + attributes.shape[1] * rows)
    # Counted up from the least chance, which is then what a caption with none of the words has.
    gains = counted * tf.math.log(1 + chances / least_chance)
    return tf.reduce_sum(gains, axis=2) / tf.maximum(tf.reduce_sum(counted, axis=2), 1.0) + np.log(least_chance)


def _packed(values: np.ndarray) -> str:
    return base64.b64encode(values.astype("<f2").tobytes()).decode()


def _unpacked(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<f2")
