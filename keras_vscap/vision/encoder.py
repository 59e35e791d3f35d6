"""The image encoder: a backbone, and the regions pooled from it."""

import hashlib
import json

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.vision.backbones import build_backbone
from keras_vscap.vision.description import EncoderDescription
from keras_vscap.vision.networks import BackboneSource, load_network
from keras_vscap.vision.objects import DetectedObjects
from keras_vscap.vision.regions import Grid, RegionProposer, pool
from keras_vscap.vision.tuning import TunedWeights, Tuning
from keras_vscap.vision.weights import NoSafetensorsError, Pretrained
from tfrecords_tools.errors import InputError
from tfrecords_tools.records import WHOLE_PHOTO, Regions, kept_regions

PREPROCESSING = "upright, alpha over white, whole photo squashed with an antialiased bicubic filter"


class ImageEncoder:
    """Region 0 is the whole photo, so that every photo has one. The proposer's boxes follow it."""

    def __init__(self, backbone: BackboneSource, proposer: RegionProposer) -> None:
        network = load_network(backbone)
        self.backbone, self.image_size = build_backbone(network), network.image_size
        self._source = backbone
        self.proposer = proposer
        self._is_described = type(proposer) in (Grid, DetectedObjects)
        has_gpu = bool(tf.config.list_physical_devices("GPU"))
        self.suits_int8 = network.is_standard and self._is_described and not has_gpu  # as far as is known
        # On a CPU one photo at a time stays in cache, and its features cannot depend on its batch.
        self.batch_size = 32 if has_gpu else 1
        decisive: dict[str, object] = {
            "checksum": network.checksum,
            "image_size": self.image_size,
            "preprocessing": PREPROCESSING,
            "regions": proposer.description,
        }
        if not network.is_standard:
            decisive["scaling"] = np.round(network.scaling, 6).tolist()
        self.description = EncoderDescription(
            backbone=network.name,
            revision=network.revision,
            **getattr(proposer, "origin", {}),
            checksum=network.checksum,
            image_size=self.image_size,
            preprocessing=PREPROCESSING,
            regions=proposer.description,
            feature_size=self.backbone.outputs[1].shape[-1],
            identity=hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()[:16],
        )
        self.tuned, self._tuning = TunedWeights(), Tuning(self.backbone)
        self._trace()

    def _trace(self) -> None:
        signature, self._traced_weights = tf.TensorSpec(self.backbone.input_shape, tf.uint8), len(self.backbone.weights)
        self._encode = tf.function(self.features, autograph=False).get_concrete_function(signature)
        self._encode_at = tf.function(self.features, autograph=False)

    @classmethod
    def from_description(
        cls,
        description: EncoderDescription,
        backbone: BackboneSource | None = None,
        detector: str | RegionProposer | None = None,
        tuned: TunedWeights | None = None,
    ) -> "ImageEncoder":
        """The encoder that a model or data set names. `backbone` and `detector` say where its parts are now."""
        if description.is_imported:
            raise InputError(
                "This model was trained on imported features, so it cannot take a photo. Use `vscap evaluate` on "
                "a data set of such features, or `vscap export --decoder-only`."
            )
        if description.tuning and not tuned:
            raise InputError("That model's backbone was trained. Give its run folder or .keras file, not an export.")
        encoder = cls(_find_backbone(description) if backbone is None else backbone, _proposer(description, detector))
        if tuned and tuned.arrays:
            encoder.set_tuning(tuned)
        if encoder.description.identity != description.identity:
            raise InputError(
                f"The weights or preprocessing of {encoder.description.backbone}, or the regions, are not those that "
                "the model was trained with. Give --backbone the original ones."
            )
        return encoder

    def __reduce__(self) -> tuple[object, ...]:
        """Travels to a worker as its description, and loads its weights there. Users' own objects go with it."""
        backbone = None if self.description.revision else self._source
        detector = None if self._is_described else self.proposer
        return self.from_description, (self.description, backbone, detector, self.tuned)

    def set_tuning(self, tuned: TunedWeights) -> None:
        self._tuning.assign(tuned)
        self.note_tuning()

    def note_tuning(self) -> TunedWeights:
        """Brings `tuned` and the description's identity up to date with the backbone's weights."""
        self.tuned = self._tuning.changes()
        self.description = self.description.with_tuning(self.tuned.checksum)
        if len(self.backbone.weights) != self._traced_weights:  # LoRA has added some
            self._trace()
        return self.tuned

    @property
    def variables(self) -> list[keras.Variable]:
        return [*self.backbone.variables, *getattr(self.proposer, "variables", [])]

    def features(self, pixels: tf.Tensor, proposed: tuple[tf.Tensor, tf.Tensor] | None = None) -> dict[str, tf.Tensor]:
        """From [images, size, size, 3] in 0..255 to what a captioner reads. Core ops only, for export."""
        pixels = tf.cast(pixels, tf.float32)
        feature_map, whole = self.backbone(pixels, training=False)
        boxes, mask = proposed or self.proposer(pixels)
        return {
            "regions": tf.concat([whole[:, None], pool(feature_map, boxes)], axis=1),
            "boxes": tf.concat([tf.zeros_like(boxes[:, :1]) + WHOLE_PHOTO, boxes], axis=1),
            "mask": tf.concat([tf.ones_like(mask[:, :1]), mask], axis=1),
        }

    def __call__(self, pixels: np.ndarray) -> list[Regions]:
        return kept_regions(tf.nest.map_structure(np.asarray, self._encode(tf.constant(pixels))))

    def encode_at(self, pixels: np.ndarray, boxes: np.ndarray) -> Regions:
        """One photo's regions at these boxes, in place of the proposer's."""
        most = self.description.region_count - 1  # padded, so that one graph serves every count
        padded = tf.constant(np.pad(boxes, [(0, most - len(boxes)), (0, 0)])[None], tf.float32)
        found = self._encode_at(tf.constant(pixels[None]), (padded, tf.sequence_mask([len(boxes)], most)))
        return kept_regions(tf.nest.map_structure(np.asarray, found))[0]


def _find_backbone(description: EncoderDescription) -> Pretrained:
    """A file may choose only safetensors, in a folder or on the model hub."""
    try:
        return Pretrained.find(description.backbone, description.revision)
    except NoSafetensorsError as error:
        raise InputError(
            f"This model's backbone is {description.backbone}, which has moved, or is not one that a file may load. "
            "Hand it back with --backbone, or in Python with load_model(..., backbone=...)."
        ) from error


def _proposer(description: EncoderDescription, detector: str | RegionProposer | None) -> RegionProposer:
    regions = description.regions
    if callable(detector):
        return detector
    if description.detector:
        pretrained = Pretrained.find(detector or description.detector, description.detector_revision)
        return DetectedObjects(pretrained, regions["most"])
    if regions["kind"] != "grid":
        raise InputError(
            f"This model's regions came from a detector of your own ({regions['kind']}), which its file cannot hold. "
            "In Python, call model.image_encoder(detector=...) first."
        )
    return Grid(regions["side"])
