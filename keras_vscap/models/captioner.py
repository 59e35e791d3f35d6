"""What every captioner has: its schema, its attribute detector, saving, and photos in, sentences out."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import tensorflow as tf

from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.data.schema import Schema
from keras_vscap.decoding.contract import Features
from keras_vscap.decoding.options import Candidate, DecodingOptions
from keras_vscap.layers.attribute_detector import AttributeDetector, fit_detector
from keras_vscap.models.trainable import ObjectiveModel
from keras_vscap.runtime.base import PhotoCaptioner
from keras_vscap.runtime.model_file import FORMAT_VERSION, check_version
from keras_vscap.text.attributes import attribute_words
from keras_vscap.utils.settings import Settings, bounded
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, as_path, replacing
from tfrecords_tools.manifest import Manifest
from tfrecords_tools.photos import Photo
from tfrecords_tools.records import Regions, as_batch
from tfrecords_tools.sources import encode_photos

if TYPE_CHECKING:
    from keras_vscap.vision.encoder import ImageEncoder
    from keras_vscap.vision.regions import RegionProposer

PHOTOS_AT_ONCE = 64


@dataclass(frozen=True)
class CaptionerSettings(Settings):
    attributes: int = bounded(1000, 1)  # the most that the detector looks for
    whole_photo: bool = True  # the image's summary also reads region 0, the whole photo, on its own


class Captioner(ObjectiveModel, PhotoCaptioner):
    """Make one with `for_dataset`. Keyword arguments are the fields of the family's `Settings`."""

    Settings: ClassVar[type[CaptionerSettings]]

    def __init__(self, schema: Schema, *, name: str | None = None, dtype: Any = None, **settings: Any) -> None:
        super().__init__(name=name, dtype=dtype)
        self.schema = schema
        self.settings: Any = self.Settings.of(settings)
        self.detector = AttributeDetector(schema.feature_size, len(self.attribute_words))
        self.detector.trainable = False
        self._encoder: Any = None

    @classmethod
    def for_dataset(cls, data: CaptionDataset, **settings: Any) -> Self:
        """A model for this data, with its attribute detector fitted and its decoder ready for `fit`."""
        model = cls(cls.schema_of(data, **settings), **settings)
        model.adapt(data)
        return model

    @classmethod
    def schema_of(cls, data: CaptionDataset, **settings: Any) -> Schema:
        return data.schema

    def adapt(self, data: CaptionDataset) -> None:
        """Learns what stays fixed while the decoder trains."""
        word_ids = [self.schema.vocabulary.ids[word] for word in self.attribute_words]
        fit_detector(self.detector, word_ids, data.batches("train"), data.batches("val") if data.count("val") else None)

    @property
    def attribute_words(self) -> tuple[str, ...]:
        return self.schema.attributes or attribute_words(self.schema.vocabulary, self.settings.attributes)

    def attributes(self, features: Features) -> tf.Tensor:
        """Each attribute's probability, [images, attributes]. Features that bring their own keep them."""
        if "attributes" in features:
            return features["attributes"]
        return tf.stop_gradient(self.detector.probabilities(features["regions"], features["mask"]))

    def generate(self, features: Features, options: DecodingOptions) -> list[list[Candidate]]:
        """Each image's captions, the best first."""
        raise NotImplementedError

    def caption_split(self, manifest: Manifest, split: str, **options: Any) -> dict[str, str]:
        """Each image's caption, from its stored features."""
        data = CaptionDataset(manifest.folder, schema=self.schema)
        chosen, captions = DecodingOptions.of(options), {}
        for batch in data.features(split):
            for image, candidates in zip(batch["image"].numpy(), self.generate(batch, chosen), strict=True):
                captions[image.decode()] = candidates[0].text
        return captions

    def candidates(self, photos: Sequence[Photo], **options: Any) -> Iterator[list[Candidate] | InputError]:
        chosen = DecodingOptions.of(options)
        for start in range(0, len(photos), PHOTOS_AT_ONCE):
            # The encoding threads end before decoding starts, which may import what disturbs them.
            some = list(encode_photos(photos[start : start + PHOTOS_AT_ONCE], self.image_encoder()))
            readable = [regions for regions in some if isinstance(regions, Regions)]
            written = iter(self.generate(as_batch(readable), chosen) if readable else [])
            yield from (regions if isinstance(regions, InputError) else next(written) for regions in some)

    def image_encoder(
        self, backbone: str | None = None, detector: "str | RegionProposer | None" = None
    ) -> "ImageEncoder":
        """Loads the encoder on first use. The arguments name weights that have moved, or bring your own detector."""
        from keras_vscap.vision.encoder import ImageEncoder  # training never needs KerasHub

        if self._encoder is None or backbone or detector:
            self._encoder = ImageEncoder.from_description(self.schema.encoder, backbone, detector)
        return self._encoder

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
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        check_version(config)
        return cls(
            Schema.from_config(config["schema"]), name=config["name"], dtype=config.get("dtype"), **config["settings"]
        )
