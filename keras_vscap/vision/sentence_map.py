"""The linear map from a sentence's vector to that of a photo which it describes. It loads without TensorFlow."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from keras_vscap.vision.description import EncoderDescription

SHIPPED_FOLDER = Path(__file__).with_name("sentence_maps")
STORED_TYPE = np.float16
FOLDS = 5
PENALTIES = np.geomspace(0.01, 1000, 11)  # for sentences' vectors of unit length
DIAGONAL_PAIRS = 100  # the covariance is shrunk towards its diagonal, as if by so many more pairs
NOISE_SCALE = 0.8  # against the residuals


@dataclass(frozen=True)
class SentenceMap:
    """A photo's vector is `sentence @ kernel + bias + z @ noise`, where z is standard normal."""

    encoder: EncoderDescription
    kernel: np.ndarray  # [sentence size, feature size]
    bias: np.ndarray
    noise: np.ndarray  # [feature size, feature size]
    explained_variance: float  # of photos that were held out

    @classmethod
    def shipped(cls) -> dict[str, Self]:
        """By the backbone's name."""
        return {path.stem: cls.read(path) for path in sorted(SHIPPED_FOLDER.glob("*.npz"))}

    @classmethod
    def shipped_for(cls, encoder: EncoderDescription) -> Self | None:
        return next((known for known in cls.shipped().values() if known.encoder.shares_backbone(encoder)), None)

    @classmethod
    def read(cls, path: Path) -> Self:
        with np.load(path, allow_pickle=False) as stored:
            encoder = EncoderDescription.from_config(json.loads(stored["encoder"].item()))
            return cls(encoder, stored["kernel"], stored["bias"], stored["noise"], stored["explained_variance"].item())

    def write(self, path: Path) -> None:
        arrays = vars(self) | {"encoder": json.dumps(self.encoder.get_config())}
        np.savez_compressed(path, allow_pickle=False, **arrays)

    @classmethod
    def fit(
        cls,
        encoder: EncoderDescription,
        sentences: np.ndarray,
        photos: np.ndarray,
        photo_numbers: np.ndarray,
        prior: "SentenceMap | None" = None,
    ) -> Self:
        """Ridge regression, whose penalty and noise come from cross-validation.

        Args:
            encoder: What made the photos' vectors.
            sentences: Each pair's vector from the text tower.
            photos: Each pair's whole-photo vector.
            photo_numbers: Each pair's photo, so that its captions are held out together.
            prior: The map to shrink towards. Else it is the identity, which suits the tower's own backbone.
        """
        x, y = (np.float64(vectors) - vectors.mean(axis=0) for vectors in (sentences, photos))
        start = np.float64(prior.kernel) if prior else np.eye(x.shape[1], y.shape[1])
        start *= np.vdot(guess := x @ start, y) / (np.vdot(guess, guess) or 1)
        rest = y - x @ start

        folds = [photo_numbers % FOLDS == fold for fold in range(FOLDS)]
        kernels = [_ridge(x[~held], rest[~held]) for held in folds]

        def residuals(choice: int) -> np.ndarray:
            return np.concatenate([rest[held] - x[held] @ k[choice] for held, k in zip(folds, kernels, strict=True)])

        best = min(range(len(PENALTIES)), key=lambda choice: np.square(residuals(choice)).sum())
        kernel, errors = start + _ridge(x, rest)[best], residuals(best)
        bias = photos.mean(axis=0) - sentences.mean(axis=0) @ kernel
        noise = NOISE_SCALE * _covariance_root(errors)
        kernel, bias, noise = (array.astype(STORED_TYPE) for array in (kernel, bias, noise))
        return cls(encoder, kernel, bias, noise, float(1 - np.square(errors).sum() / np.square(y).sum()))

    def __call__(self, sentences: np.ndarray) -> np.ndarray:
        """Without the noise, which is drawn afresh whenever a record is read."""
        return sentences @ self.kernel.astype(np.float32) + self.bias

    @property
    def checksum(self) -> str:
        return hashlib.sha256(self.kernel.tobytes() + self.bias.tobytes() + self.noise.tobytes()).hexdigest()


def _ridge(x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """The kernel under each penalty."""
    variances, axes = np.linalg.eigh(x.T @ x)
    projected = axes.T @ (x.T @ y)
    return [axes / (variances + penalty) @ projected for penalty in PENALTIES]


def _covariance_root(errors: np.ndarray) -> np.ndarray:
    scatter = errors.T @ errors
    diagonal = np.diag(np.diag(scatter) / len(errors) + 1e-12)  # a feature may be constant
    return np.linalg.cholesky((scatter + DIAGONAL_PAIRS * diagonal) / (len(errors) + DIAGONAL_PAIRS)).T
