"""What goes into an export, whatever its format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Protocol

import keras
import tensorflow as tf

from keras_vscap.decoding.contract import Decoder, Features
from keras_vscap.decoding.graph import Outputs
from keras_vscap.decoding.options import Candidate, DecodingOptions
from keras_vscap.decoding.search import Search
from keras_vscap.runtime.exported import FORMAT_VERSION
from keras_vscap.vision.encoder import ImageEncoder
from keras_vscap.vision.lite import Traced

APP_OUTPUTS = ("text", "confidence", "score", "keywords")  # in this order, since apps read them by number


class Exportable(Decoder, Protocol):
    search: Search
    source: Path | None
    compute_dtype: str
    attribute_words: tuple[str, ...]

    def decoder_variables(self) -> list[keras.Variable]: ...

    def image_encoder(self) -> ImageEncoder: ...

    def decode(self, features: Features, options: DecodingOptions) -> list[list[Candidate]]: ...

    def __call__(self, batch: dict[str, tf.Tensor]) -> tf.Tensor:
        """The log-probability of each of the batch's captions."""


@dataclass(frozen=True)
class Plan:
    model: Exportable
    encoder: ImageEncoder | None  # None for a decoder-only export, which takes features
    given: Mapping[str, object]  # the decoding options that were asked for
    weights: str  # their number type

    @cached_property
    def options(self) -> DecodingOptions:
        return DecodingOptions.of(self.given)

    @property
    def region_count(self) -> int:
        return self.model.schema.encoder.region_count

    @property
    def description(self) -> dict[str, object]:
        encoder = self.model.schema.encoder.get_config()
        # A local folder's path would tell strangers about the machine that the model was trained on.
        local = [key for key in ("backbone", "detector") if key in encoder and not encoder[key].startswith("hf://")]
        names = {key: PureWindowsPath(encoder[key]).name for key in local}
        return {
            "format_version": FORMAT_VERSION,
            "kind": "exported model",
            "family": type(self.model).__name__,
            "input": "image" if self.encoder else "features",
            "region_count": self.region_count,
            "weights": self.weights,
            "decoding": self.options.described(),
            "styles": list(self.model.schema.styles),
            "encoder": encoder | names,
        }

    @property
    def variables(self) -> list[keras.Variable]:
        return [*self.model.decoder_variables(), *(self.encoder.variables if self.encoder else [])]

    def feature_specs(self, batch_size: int | None) -> tuple[tf.TensorSpec, tf.TensorSpec]:
        """The region count is fixed even for a server, which can batch only requests of one shape."""
        shape = [batch_size, self.region_count]
        regions = tf.TensorSpec([*shape, self.model.schema.feature_size], name="regions")
        return regions, tf.TensorSpec(shape, tf.bool, name="mask")

    def single_call(self) -> Traced:
        """The whole job for one image, with fixed shapes: what TFLite and ONNX files hold."""

        def caption(features: Features) -> Outputs:
            outputs = self.model.search(features, self.options)
            return {name: outputs[name][0] for name in APP_OUTPUTS}

        if (encoder := self.encoder) is not None:
            image = tf.TensorSpec([1, encoder.image_size, encoder.image_size, 3], tf.uint8, "image")
            return traced(lambda image: caption(encoder.features(image)), image)
        return traced(lambda regions, mask: caption({"regions": regions, "mask": mask}), *self.feature_specs(1))


def output_number(name: str) -> int:
    return APP_OUTPUTS.index(name) if name in APP_OUTPUTS else len(APP_OUTPUTS)


def traced(function: Callable[..., object], *inputs: tf.TensorSpec) -> Traced:
    return tf.function(function, input_signature=inputs, autograph=False)
