"""Looks up a `.keras` model's int8 conversions, and makes those that are missing."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from keras_vscap.runtime.converted import ConvertedCaptioner
from keras_vscap.runtime.model_file import read_config
from keras_vscap.utils.cache import converted
from keras_vscap.vision.description import EncoderDescription
from keras_vscap.vision.weights import checksum_of
from tfrecords_tools.errors import InputError

if TYPE_CHECKING:
    from keras_vscap.models import Captioner
    from keras_vscap.vision.networks import BackboneSource


def converted_model(path: Path, backbone: "BackboneSource | None" = None) -> ConvertedCaptioner | None:
    """None unless int8 is known to suit the model's encoder."""
    try:
        model = ConvertedCaptioner(Conversions(path, backbone))
        encoder = model.encoder_description
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is not a keras-vscap model, or it is damaged.") from error
    return model if encoder.runs_in_int8 else None


class Conversions:
    def __init__(self, path: Path, backbone: "BackboneSource | None" = None) -> None:
        self.path, self._backbone = path.absolute(), backbone
        self.family, self.config = read_config(path)
        self._checksum = checksum_of(path)
        self.encoder_key = EncoderDescription.from_config(self.config["schema"]["encoder"]).identity

    @cached_property
    def keras_model(self) -> "Captioner":
        from keras_vscap.models import load_keras_model

        model = load_keras_model(self.path)
        # Or other weights would be cached under this file's keys.
        if checksum_of(self.path) != self._checksum or model.schema.encoder.identity != self.encoder_key:
            raise InputError(f"{self.path} is damaged, or has changed since it was opened. Try again.")
        model.source = self.path
        return model

    def encoder(self) -> bytes:
        return converted("encoder", self.encoder_key, self.convert_encoder)

    def decoder(self, beam: int, n_best: int) -> bytes:
        return converted("decoder", self.decoder_key(beam, n_best), lambda: self.convert_decoder(beam, n_best))

    def decoder_key(self, beam: int, n_best: int) -> str:
        return f"{self._checksum}, beam {beam}, n_best {n_best}"

    def convert_encoder(self) -> bytes:
        from keras_vscap.vision.quantized import convert_encoder

        return convert_encoder(self.keras_model.image_encoder(self._backbone))

    def convert_decoder(self, beam: int, n_best: int) -> bytes:
        from keras_vscap.export.cached_decoder import convert_decoder

        return convert_decoder(self.keras_model, beam, n_best)
