"""Photos and data sets in, sentences out, for anything that captions an encoder's features."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.data.schema import Schema
from keras_vscap.decoding.contract import Features
from keras_vscap.decoding.options import Candidate, DecodingOptions
from keras_vscap.runtime.base import PhotoCaptioner
from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import Manifest
from tfrecords_tools.photos import Photo
from tfrecords_tools.records import Regions, as_batch
from tfrecords_tools.sources import encode_photos

if TYPE_CHECKING:
    from keras_vscap.vision.encoder import ImageEncoder
    from keras_vscap.vision.regions import RegionProposer

PHOTOS_AT_ONCE = 64


class FeatureCaptioner(PhotoCaptioner):
    schema: Schema
    _encoder: "ImageEncoder | None" = None

    def decode(self, features: Features, options: DecodingOptions) -> list[list[Candidate]]:
        """Each image's captions, the best first."""
        raise NotImplementedError

    def caption_split(self, manifest: Manifest, split: str, **options: object) -> dict[str, str]:
        """Each image's caption, from its stored features."""
        data = CaptionDataset(manifest.folder, schema=self.schema)
        chosen, captions = DecodingOptions.of(options), {}
        for batch in data.features(split):
            for image, candidates in zip(batch["image"].numpy(), self.decode(batch, chosen), strict=True):
                captions[image.decode()] = candidates[0].text
        return captions

    def candidates(self, photos: Sequence[Photo], **options: object) -> Iterator[list[Candidate] | InputError]:
        chosen = DecodingOptions.of(options)
        for start in range(0, len(photos), PHOTOS_AT_ONCE):
            # The encoding threads end before decoding starts, which may import what disturbs them.
            some = list(encode_photos(photos[start : start + PHOTOS_AT_ONCE], self.image_encoder()))
            readable = [regions for regions in some if isinstance(regions, Regions)]
            written = iter(self.decode(as_batch(readable), chosen) if readable else [])
            yield from (regions if isinstance(regions, InputError) else next(written) for regions in some)

    def image_encoder(
        self, backbone: str | None = None, detector: "str | RegionProposer | None" = None
    ) -> "ImageEncoder":
        """Loads the encoder on first use. The arguments name weights that have moved, or bring your own detector."""
        from keras_vscap.vision.encoder import ImageEncoder  # training never needs KerasHub

        if self._encoder is None or backbone or detector:
            self._encoder = ImageEncoder.from_description(self.schema.encoder, backbone, detector)
        return self._encoder
