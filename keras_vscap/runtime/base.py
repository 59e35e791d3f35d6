"""What every captioner offers, whether it is a Keras model or an exported file."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from keras_vscap.decoding.options import Candidate, DecodingOptions
from keras_vscap.decoding.outputs import Trace
from keras_vscap.decoding.request import Request
from keras_vscap.vision.description import EncoderDescription
from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import Entry, Manifest
from tfrecords_tools.matching import PhotoFolder
from tfrecords_tools.photos import Photo


class PhotoCaptioner:
    source: Path | None = None  # the file or folder that it was loaded from

    def candidates(self, photos: Sequence[Photo], **options: object) -> Iterator[list[Candidate] | InputError]:
        """Yields each photo's captions, the best first, or the error that says why it has none.

        Args:
            photos: A list of paths, encoded bytes, Pillow images or arrays.
            **options: Fields of `DecodingOptions`. An export has its own fixed in it.

        Example:
            ```python
            for found in model.candidates(["dog.jpg"], n_best=3):
                print(found if isinstance(found, Exception) else [(one.text, one.score) for one in found])
            ```
        """
        raise NotImplementedError

    def caption_split(self, manifest: Manifest, split: str, **options: object) -> dict[str, str]:
        """The caption of each image in a split of a data set, from the photos that it was made of."""
        if manifest.photos is None:
            raise InputError(f"{manifest.folder} was not made from photos, which this model needs.")
        folder, images = PhotoFolder(manifest.photos), [entry.image for entry in manifest.entries(split)]
        return dict(zip(images, self.caption([folder.locate(image) for image in images], **options), strict=True))

    def as_keras(self) -> Any:
        """The Keras model or ensemble behind it, which may have to be loaded. None for an export or a client."""
        return None

    def export(self, *arguments: Any, **options: Any) -> Any:
        raise InputError(f"{self.source} is an export already. Give a run folder or a .keras file.")

    # What `explain` uses

    @property
    def encoder_description(self) -> EncoderDescription:
        raise NotImplementedError

    @property
    def attribute_words(self) -> tuple[str, ...]:
        return ()

    @property
    def has_gate(self) -> bool:
        return False

    @property
    def styles(self) -> tuple[str, ...]:
        return ()

    @property
    def tags(self) -> tuple[str, ...]:
        """The parts of speech that it can give."""
        return ()

    def encode_photo(self, photo: Photo) -> dict[str, Any]:
        """The `regions`, `boxes` and `mask` that it captions this photo from, as a batch of one."""
        raise InputError("An export cannot be explained. Give the run folder or .keras file that it came from.")

    def trace(self, features: dict[str, Any], options: DecodingOptions, edits: Request) -> Trace:
        """The best caption of what `encode_photo` gave."""
        raise NotImplementedError

    def has_seen(self, entry: Entry) -> bool:
        """Whether it trained on this photo, as far as it knows. Exports keep no such record."""
        return False

    def caption(self, photos: Sequence[Photo], **options: object) -> list[str]:
        """A sentence for each photo. One that cannot be read is an error.

        Args:
            photos: A list of paths, encoded bytes, Pillow images or arrays.
            **options: Fields of `DecodingOptions`. An export has its own fixed in it.

        Example:
            ```python
            model.caption(["dog.jpg", "cat.jpg"], beam=5)
            ```
        """
        if isinstance(photos, str | bytes) or not hasattr(photos, "__len__") or getattr(photos, "ndim", 4) != 4:
            raise InputError("caption takes a list of photos. For one photo, write caption([photo])[0].")
        captions = []
        for found in self.candidates(photos, **options):
            if isinstance(found, InputError):
                raise found
            captions.append(found[0].text)
        return captions
