"""Photos and data sets in, sentences out, for anything that captions an encoder's features."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
import tensorflow as tf

from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.data.pairs import as_pixels
from keras_vscap.data.schema import Schema
from keras_vscap.decoding.contract import Features
from keras_vscap.decoding.options import Candidate, DecodingOptions
from keras_vscap.runtime.base import PhotoCaptioner
from keras_vscap.vision.description import EncoderDescription
from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import Manifest
from tfrecords_tools.photos import Photo
from tfrecords_tools.pipeline import Batch
from tfrecords_tools.records import Regions, as_batch
from tfrecords_tools.sources import encode_photos

if TYPE_CHECKING:
    from keras_vscap.vision.encoder import ImageEncoder
    from keras_vscap.vision.networks import BackboneSource
    from keras_vscap.vision.regions import RegionProposer

PHOTOS_AT_ONCE = 64


class FeatureCaptioner(PhotoCaptioner):
    schema: Schema
    _encoder: "ImageEncoder | None" = None

    def decode(self, features: Features, options: DecodingOptions) -> list[list[Candidate]]:
        """Each image's captions, the best first."""
        raise NotImplementedError

    def caption_split(self, manifest: Manifest, split: str, **options: object) -> dict[str, str]:
        """Each image's caption, from its stored features, or from its photo if the backbone was trained since."""
        data = CaptionDataset.for_schema(manifest.folder, self.schema)
        if data.reads_photos:
            return super().caption_split(manifest, split, **options)
        chosen, captions = DecodingOptions.of(options), {}
        for batch in data.features(split):
            for image, candidates in zip(batch["image"].numpy(), self.decode(batch, chosen), strict=True):
                captions[image.decode()] = candidates[0].text
        return captions

    def generate(self, inputs: np.ndarray | tf.Tensor | tf.data.Dataset | Batch, **options: object) -> list[str] | str:
        """Captions pixels, as a KerasHub task does.

        Args:
            inputs: Pixels [images, height, width, 3] of any size, or one image's, or a data set of batches that `fit`
                or `predict` takes.
            **options: Fields of `DecodingOptions`.

        Returns:
            A sentence for each image, or the one image's sentence.

        Example:
            ```python
            keras_vscap.load_model("mobile").generate(pixels, beam=5)
            ```
        """
        if isinstance(inputs, tf.data.Dataset):
            batches = (batch[0] if isinstance(batch, tuple) else batch for batch in inputs)
            return [caption for batch in batches for caption in self._generate(batch, options)]
        if getattr(inputs, "ndim", None) == 3:
            return self._generate(np.asarray(inputs)[None], options)[0]
        return self._generate(inputs, options)

    def _generate(self, batch: Batch | np.ndarray, options: dict[str, object]) -> list[str]:
        if not isinstance(batch, dict):
            if isinstance(batch, str | bytes) or getattr(batch, "ndim", 4) != 4:
                raise InputError("generate takes pixels [images, height, width, 3]. For files, use caption([path]).")
            images = [image.to_tensor() if isinstance(image, tf.RaggedTensor) else image for image in batch]
            return self.caption([np.asarray(image) if tf.is_tensor(image) else image for image in images], **options)
        is_stored = "regions" in batch and "fingerprints" in batch
        if is_stored and not np.isin(batch["fingerprints"], self.schema.stored_fingerprints).any():
            raise InputError("These features are not the model's. Use CaptionDataset(path, schema=model.schema).")
        return [found[0].text for found in self.decode(self.with_features(batch), DecodingOptions.of(options))]

    def with_features(self, batch: Batch) -> Batch:
        """The batch, with the backbone's features if it has only `pixels`. Gradients pass through."""
        if "regions" in batch:
            return batch
        with tf.init_scope():
            encoder = self._encoder or self.image_encoder()
        pixels, proposed = batch.get("pixels"), None
        pixels = as_pixels(tf.constant(pixels) if isinstance(pixels, np.ndarray) else pixels, encoder.image_size)
        if "boxes" in batch:  # those after the whole photo's, padded to the fixed count that pooling needs
            most = encoder.description.region_count - 1
            boxes = tf.pad(batch["boxes"], [[0, 0], [0, most], [0, 0]])[:, 1 : 1 + most]
            mask = tf.pad(batch["mask"], [[0, 0], [0, most]])[:, 1 : 1 + most]
            proposed = tf.ensure_shape(boxes, [None, most, 4]), mask
        return batch | encoder.features(pixels, proposed)

    def encoded(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        """A data set's batches, each `with_features`."""
        if "regions" in batches.element_spec:
            return batches
        return batches.map(tf.autograph.experimental.do_not_convert(lambda batch: self.with_features(batch)))

    def as_keras(self) -> Self:
        return self

    @property
    def styles(self) -> tuple[str, ...]:
        return self.schema.styles

    @property
    def tags(self) -> tuple[str, ...]:
        return self.schema.tags

    @property
    def encoder_description(self) -> EncoderDescription:
        return self.schema.encoder

    def encode_photo(self, photo: Photo) -> Batch:
        (regions,) = encode_photos([photo], self.image_encoder())
        if isinstance(regions, InputError):
            raise regions
        return as_batch([regions]) | {"boxes": regions.boxes[None]}

    def candidates(self, photos: Sequence[Photo], **options: object) -> Iterator[list[Candidate] | InputError]:
        chosen = DecodingOptions.of(options)
        for start in range(0, len(photos), PHOTOS_AT_ONCE):
            # The encoding threads end before decoding starts, which may import what disturbs them.
            some = list(encode_photos(photos[start : start + PHOTOS_AT_ONCE], self.image_encoder()))
            readable = [regions for regions in some if isinstance(regions, Regions)]
            written = iter(self.decode(as_batch(readable), chosen) if readable else [])
            yield from (regions if isinstance(regions, InputError) else next(written) for regions in some)

    def image_encoder(
        self, backbone: "BackboneSource | None" = None, detector: "str | RegionProposer | None" = None
    ) -> "ImageEncoder":
        """Loads the encoder on first use. The arguments name weights that have moved, or bring your own detector."""
        from keras_vscap.vision.encoder import ImageEncoder  # stored features never need KerasHub

        schema = self.schema
        if self._encoder is None or backbone or detector:
            self._encoder = ImageEncoder.from_description(schema.encoder, backbone, detector, schema.tuned)
        return self._encoder
