"""What every Keras captioner has: its schema, its settings, its attribute detector and its file."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import keras
import tensorflow as tf

from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.data.schema import Schema
from keras_vscap.data.seen_photos import SeenPhotos
from keras_vscap.decoding.contract import Features
from keras_vscap.layers.attribute_detector import AttributeDetector, fit_detector
from keras_vscap.models.feature_captioner import FeatureCaptioner
from keras_vscap.models.trainable import ObjectiveModel
from keras_vscap.runtime.model_file import FORMAT_VERSION, migrate
from keras_vscap.text.attributes import attribute_words
from keras_vscap.utils.settings import Settings, size
from tfrecords_tools.files import PathLike, as_path, replacing
from tfrecords_tools.manifest import Entry


@dataclass(frozen=True)
class CaptionerSettings(Settings):
    attributes: int = size(1000)  # the most that the detector looks for
    whole_photo: bool = True  # the image's summary also reads region 0, the whole photo, on its own


class Captioner(ObjectiveModel, FeatureCaptioner):
    """The base of the model families. Make one with `for_dataset`, or open one with `load_model`.

    Args:
        schema: What the model reads and writes: a data set's features, and its vocabulary.
        name: The Keras model's name.
        dtype: A Keras dtype policy, such as `"mixed_bfloat16"`.
        **settings: Fields of the family's `Settings`.
    """

    Settings: ClassVar[type[CaptionerSettings]]
    settings: CaptionerSettings

    def __init__(
        self, schema: Schema, *, name: str | None = None, dtype: str | keras.DTypePolicy | None = None, **settings: Any
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        self.schema = schema
        self.settings = self.Settings.of(settings)
        self.seen_photos = SeenPhotos()
        self.detector = AttributeDetector(schema.feature_size, len(self.attribute_words), name="attribute_detector")
        self.detector.trainable = False

    @classmethod
    def for_dataset(cls, data: CaptionDataset, **settings: Any) -> Self:
        """Makes a model for a data set, with its attribute detector fitted and its decoder ready for `fit`.

        Args:
            data: The data set that gives the vocabulary and the features' size.
            **settings: Fields of the family's `Settings`.

        Example:
            ```python
            model = VSLSTM.for_dataset(CaptionDataset("data/mine"), hidden_size=128)
            ```
        """
        model = cls(cls.schema_of(data, cls.Settings.among(settings)), **settings)
        model.adapt(data)
        return model

    @classmethod
    def schema_of(cls, data: CaptionDataset, settings: CaptionerSettings) -> Schema:
        return data.schema

    def adapt(self, data: CaptionDataset) -> None:
        """Learns what stays fixed while the decoder trains."""
        self.seen_photos = self.seen_photos.with_split(data.manifest, "train")
        val = data.batches("val") if data.count("val") else None
        fit_detector(self.detector, self.attribute_words, self.schema.vocabulary, data.batches("train"), val)

    @property
    def attribute_words(self) -> tuple[str, ...]:
        return self.schema.attributes or attribute_words(self.schema.vocabulary, self.settings.attributes)

    def attributes(self, features: Features) -> tf.Tensor:
        """Each attribute's probability, [images, attributes]. Features that bring their own keep them."""
        if "attributes" in features:
            return features["attributes"]
        return tf.stop_gradient(self.detector.probabilities(features["regions"], features["mask"]))

    def has_seen(self, entry: Entry) -> bool:
        return entry in self.seen_photos

    def save_for_use(self, path: PathLike) -> None:
        """Saves without the optimizer, which is twice the model's size. The file is whole or absent."""
        uncompiled = self.from_config(self.get_config())
        uncompiled.set_weights(self.get_weights())
        with replacing(as_path(path)) as draft:
            uncompiled.save(draft)

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "schema": self.schema.get_config(),
            "settings": asdict(self.settings),
            "seen_photos": self.seen_photos.packed,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = migrate(config)
        schema = Schema.from_config(config["schema"])
        model = cls(schema, name=config["name"], dtype=config.get("dtype"), **config["settings"])
        model.seen_photos = SeenPhotos(config["seen_photos"])
        return model
