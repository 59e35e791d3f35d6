"""What every Keras captioner has: its settings, its attribute detector, its confidence and its configuration."""

import logging
import tempfile
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.data.pairs import store_pairs
from keras_vscap.data.schema import Schema
from keras_vscap.data.seen_photos import SeenPhotos
from keras_vscap.decoding.confidence import Calibration, picture_vectors, word_support
from keras_vscap.decoding.contract import Features
from keras_vscap.decoding.graph import edited
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.decoding.outputs import Trace
from keras_vscap.decoding.request import Request
from keras_vscap.layers.attribute_detector import AttributeDetector, detector_batch_size, fit_detector
from keras_vscap.models.fitting import Fitting
from keras_vscap.models.reading import read_model
from keras_vscap.runtime.migration import FORMAT_VERSION, migrate
from keras_vscap.runtime.model_file import locate, read_config
from keras_vscap.text.attributes import attribute_words
from keras_vscap.text.vocabulary import TextSettings
from keras_vscap.training.calibration import calibrated
from keras_vscap.training.memories import Memories
from keras_vscap.training.rehearsal import Rehearsal
from keras_vscap.utils.settings import Settings, added, bounded, check_names, size
from keras_vscap.vision.description import DEFAULT_BACKBONE, DEFAULT_GRID
from keras_vscap.vision.regions import Grid
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, as_path, local_copy, replacing
from tfrecords_tools.manifest import Entry

if TYPE_CHECKING:
    from keras_vscap.vision.networks import BackboneSource

logger = logging.getLogger(__name__)

MIXED_GRID_DROPOUT = 0.3


@dataclass(frozen=True)
class CaptionerSettings(Settings):
    attributes: int = size(1000)  # the most that the detector looks for
    whole_photo: bool = True  # the image's summary also reads region 0, the whole photo, on its own
    # The paper's way: all regions alike, by each batch's statistics. Else region 0 has statistics and weights apart.
    batch_norm: bool = added(False, before=True)
    # The share of training photos that show only region 0, as sentences do. At 1 the model never reads more.
    grid_dropout: float = bounded(0.0, 0, 1)

    @property
    def writes_names(self) -> bool:
        return False

    @classmethod
    def suited_to(cls, data: CaptionDataset) -> dict[str, float]:
        """The defaults that depend on the data."""
        if data.grid_share == 0:  # sentences alone
            return {"grid_dropout": 1.0}
        if data.grid_share == 1:
            return {"grid_dropout": 0.0}
        return {"grid_dropout": MIXED_GRID_DROPOUT}


class Captioner(Fitting):
    """The base of the model families. Make one with `for_dataset`, or open one with `load_model`.

    Args:
        schema: What the model reads and writes: a data set's features, and its vocabulary.
        name: The Keras model's name.
        dtype: A Keras dtype policy, such as `"mixed_bfloat16"`.
        **settings: Fields of the family's `Settings`.

    Example:
        ```python
        model = Captioner.from_preset("mobile")
        ```
    """

    Settings: ClassVar[type[CaptionerSettings]]
    settings: CaptionerSettings
    rehearsal: Rehearsal | None = None  # what `fit` goes through beside its data, from `extend`. No file holds it.
    memories: Memories | None = None  # from when the calibration was last known to hold

    def __init__(
        self, schema: Schema, *, name: str | None = None, dtype: str | keras.DTypePolicy | None = None, **settings: Any
    ) -> None:
        checked = self.Settings.of(settings)
        attributes = schema.attributes or attribute_words(schema.vocabulary, checked.attributes)
        super().__init__(replace(schema, attributes=attributes), name=name, dtype=dtype)
        self.settings = checked
        if schema.names and not checked.writes_names:
            raise InputError("everyday_names needs a vs-lstm with its attribute gate, and without batch_norm.")
        self.seen_photos = SeenPhotos()
        self.calibration = Calibration()
        self.seeds = keras.random.SeedGenerator()
        self.supports_jit = False
        self.detector = AttributeDetector(
            schema.feature_size, len(self.attribute_words), alike=self.settings.batch_norm, name="attribute_detector"
        )
        self.detector.trainable = False

    @classmethod
    def for_dataset(
        cls,
        data: CaptionDataset | tf.data.Dataset,
        *,
        backbone: "BackboneSource | None" = None,
        grid: int | None = None,
        **settings: Any,
    ) -> Self:
        """Makes a model for a data set, with its attribute detector fitted and its decoder ready for `fit`.

        Args:
            data: A prepared data set, or batches of (pixels, captions), which are read once.
            backbone: For pixels: a name, a folder or a KerasHub object, as in `prepare`.
            grid: For pixels: the side of the grid of regions.
            **settings: Fields of the family's `Settings` and, for pixels, of `TextSettings`.

        Example:
            ```python
            model = VSLSTM.for_dataset(CaptionDataset("data/mine"), hidden_size=128)
            model = VSLSTM.for_dataset(tf.data.Dataset.from_tensor_slices((pixels, texts)).batch(16))
            ```
        """
        if not isinstance(data, CaptionDataset):
            return cls._for_pairs(data, backbone or DEFAULT_BACKBONE, grid or DEFAULT_GRID, settings)
        if backbone or grid:
            raise InputError("A prepared data set has its backbone and regions already. Choose them in `prepare`.")
        settings = cls.Settings.suited_to(data) | settings
        model = cls(cls.schema_of(data, cls.Settings.among(settings)), **settings)
        model.adapt(data)
        return model

    @classmethod
    def from_preset(cls, preset: PathLike) -> Self:
        """Opens a trained model, as in KerasHub.

        Args:
            preset: A shipped model's name, a run folder or a `.keras` file.

        Example:
            ```python
            keras_vscap.Captioner.from_preset("mobile").generate(pixels)
            ```
        """
        path = local_copy(locate(preset))
        class_name, config = read_config(path)
        families = [cls]
        for family in families:
            families += family.__subclasses__()
        if (found := next((family for family in families if family.__name__ == class_name), None)) is None:
            raise InputError(f"{preset} is a {class_name}, not a {cls.__name__}. Use Captioner.from_preset.")
        model = read_model(found, config, path)
        model.source = path.absolute()
        return model

    @classmethod
    def _for_pairs(cls, pairs: tf.data.Dataset, backbone: "BackboneSource", grid: int, given: dict[str, Any]) -> Self:
        from keras_vscap.vision.encoder import ImageEncoder

        if not isinstance(pairs, tf.data.Dataset):
            raise InputError("for_dataset takes a CaptionDataset, or a tf.data.Dataset of (pixels, captions).")
        check_names(given, [*cls.Settings.field_names(), *TextSettings.field_names(), "name", "dtype"])
        text = {name: given.pop(name) for name in TextSettings.field_names() if name in given}
        encoder = ImageEncoder(backbone, Grid(grid))
        with tempfile.TemporaryDirectory() as folder:
            model = cls.for_dataset(CaptionDataset(store_pairs(pairs, encoder, Path(folder)).folder, **text), **given)
        model._encoder, model.seen_photos = encoder, SeenPhotos()  # pixels have no file to know them by
        return model

    @classmethod
    def schema_of(cls, data: CaptionDataset, settings: CaptionerSettings) -> Schema:
        return data.schema

    def adapt(self, data: CaptionDataset, bfloat16: bool = False) -> None:
        """Learns what stays fixed while the decoder trains. `bfloat16` is for the detector's large matmuls."""
        self.seen_photos = self.seen_photos.including(data.training_photos())
        train = self.encoded(data.batches("train", detector_batch_size(data.count("train"))))
        val = self.encoded(data.batches("val", 100)) if data.count("val") else None
        fit_detector(self.detector, self.attribute_words, self.schema.vocabulary, train, val, bfloat16)

    @property
    def attribute_words(self) -> tuple[str, ...]:
        return self._schema.attributes

    @property
    def has_gate(self) -> bool:
        """Whether attributes have a direct path to their words, so that 0 and 1 are taken as certain."""
        return getattr(self.settings, "attribute_gate", False)

    @property
    def attribute_count(self) -> int:
        return len(self.attribute_words)

    @cached_property
    def attribute_columns(self) -> np.ndarray:
        """By token id: its word's attribute, counted from 1. It is 0 for a token that is no attribute."""
        return self.schema.vocabulary.places_among(self.attribute_words)

    def visible(self, features: Features, training: bool = False) -> Features:
        """The features, with a mask that `grid_dropout` has been applied to."""
        mask, share = features["mask"], self.settings.grid_dropout
        if not share or (share < 1 and not training):
            return features
        images, regions = keras.ops.shape(mask)
        is_shown = keras.random.uniform([images, 1], seed=self.seeds) >= share if share < 1 else False
        return features | {"mask": mask & (is_shown | (tf.range(regions) == 0))}

    def attributes(self, features: Features) -> tf.Tensor:
        """Each attribute's probability, [images, attributes]. Features that bring their own keep them."""
        if "attributes" in features:
            return features["attributes"]
        return tf.stop_gradient(self.detector.probabilities(features["regions"], self.visible(features)["mask"]))

    def with_attributes(self, features: Features) -> Features:
        return features | {"attributes": self.attributes(features)}

    def trace(self, features: Features, options: DecodingOptions, edits: Request) -> Trace:
        detected = self.with_attributes(features)
        ((caption, *_),) = self.decode(edited(detected, edits), options)
        tokens = self.schema.vocabulary.encode([caption.text]).to_tensor()[None]
        caption = caption._replace(confidence=float(self.confidence(detected, tokens)[0, 0]))
        return Trace(caption, caption.text.split(), attention=None, attributes=detected["attributes"][0].numpy())

    def has_seen(self, entry: Entry) -> bool:
        return entry in self.seen_photos

    # Confidence

    def support(self, features: Features, tokens: tf.Tensor) -> tf.Tensor:
        least_chance = self.schema.constants.least_word_chance
        return word_support(self.attributes(features), self.attribute_columns, tokens, least_chance)

    def familiarity(self, features: Features) -> tf.Tensor:
        return self.calibration.familiarities(picture_vectors(features))

    def confidence(self, features: Features, tokens: tf.Tensor) -> tf.Tensor:
        """From 0 to 1, for each of the captions [images, captions, steps]."""
        return self.calibration.confidence(picture_vectors(features), self.support(features, tokens))

    def trust_in_names(self, features: Features) -> tf.Tensor:
        return self.calibration.trust_in_names(picture_vectors(features))

    def remembered(self) -> Memories | None:
        """What shows later whether its calibration still holds. None if it has none."""
        return self.memories or (Memories.of(self) if self.calibration.domains else None)

    def fit(self, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        self.memories = self.remembered()
        history = super().fit(*args, **kwargs)
        if self.memories and self.memories.are_forgotten_by(self):
            logger.warning("The model has forgotten what it knew. Its confidence is 0 until you call calibrate.")
            self.calibration, self.memories = self.calibration.forgotten(), None
        return history

    fit.__doc__ = Fitting.fit.__doc__

    def calibrate(
        self, *data: CaptionDataset | tf.data.Dataset, validation_data: tf.data.Dataset | None = None
    ) -> None:
        """Fits the captions' confidence to the model as it is now. Call it after `fit`; `vscap train` does so itself.

        Args:
            *data: What the model learnt from: prepared data sets, or batches of (pixels, captions). Pictures like
                these become familiar, beside those that are already.
            validation_data: Batches of (pixels, captions) that it did not learn from. A prepared data set brings its
                own `val` split.

        Example:
            ```python
            model.calibrate(CaptionDataset("data/mine"))
            model.calibrate(pairs, validation_data=other_pairs)
            ```
        """
        self.calibration, self.memories = calibrated(self, data, validation_data), None

    @keras.Model.trainable.setter
    def trainable(self, value: bool) -> None:
        keras.Model.trainable.fset(self, value)
        self.detector.trainable = False  # it has a loss of its own, in `adapt`

    # Files

    def copy(self, dtype: str | keras.DTypePolicy) -> Self:
        """With the same weights, uncompiled, and with its backbone not loaded."""
        copied = self.from_config(self.get_config() | {"dtype": dtype})
        copied.schema, copied.rehearsal = self.schema, self.rehearsal
        for new, old in zip(copied.variables, self.decoder_variables(), strict=True):
            new.assign(old.value)
        return copied

    def save_for_use(self, path: PathLike) -> None:
        """Saves without the optimizer, which is twice the model's size. The file is whole or absent.

        Args:
            path: A `.keras` file.
        """
        with replacing(as_path(path)) as temporary:
            self.copy("float32").save(temporary)

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "dtype": self.dtype_policy.name,
            "schema": self.schema.get_config(),
            "settings": asdict(self.settings),
            "seen_photos": self.seen_photos.packed,
            "calibration": self.calibration.get_config(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = migrate(config)
        schema, settings = Schema.from_config(config["schema"]), cls.Settings.as_stored(config["settings"])
        model = cls(schema, name=config["name"], dtype=config.get("dtype"), **settings)
        model.seen_photos = SeenPhotos(config["seen_photos"])
        model.calibration = Calibration.from_config(config["calibration"], schema.feature_size)
        return model
