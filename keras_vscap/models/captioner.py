"""What every Keras captioner has: its schema, its attribute detector, its backbone, Keras's methods and its file."""

import tempfile
import warnings
from collections.abc import Mapping, MutableMapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.data.dataset import CaptionDataset
from keras_vscap.data.pairs import as_strings, store_pairs
from keras_vscap.data.schema import Schema
from keras_vscap.data.seen_photos import SeenPhotos
from keras_vscap.decoding.confidence import Calibration, picture_vectors, word_support
from keras_vscap.decoding.contract import Features
from keras_vscap.layers.attribute_detector import AttributeDetector, detector_batch_size, fit_detector
from keras_vscap.models.feature_captioner import FeatureCaptioner
from keras_vscap.models.trainable import (
    BACKBONE_LR_SCALE,
    UNSTORED,
    Data,
    Trainer,
    UnstoredObjective,
    layer_states,
    restore_layer_states,
)
from keras_vscap.runtime.model_file import FORMAT_VERSION, migrate
from keras_vscap.text import PAD
from keras_vscap.text.attributes import attribute_words
from keras_vscap.text.vocabulary import TextSettings
from keras_vscap.training.calibration import calibrated
from keras_vscap.training.objectives import Objective
from keras_vscap.utils.devices import has_bfloat16
from keras_vscap.utils.settings import Settings, added, bounded, check_names, size
from keras_vscap.utils.storing import is_storable
from keras_vscap.vision.description import DEFAULT_BACKBONE, DEFAULT_GRID
from keras_vscap.vision.regions import Grid
from keras_vscap.vision.tuning import TunedWeights
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, as_path, replacing
from tfrecords_tools.manifest import Entry

if TYPE_CHECKING:
    from keras_vscap.vision.backbones import Backbone
    from keras_vscap.vision.networks import BackboneSource

MIXED_GRID_DROPOUT = 0.3
TUNED = "backbone."  # starts the names of a trained backbone's weights in a file


@dataclass(frozen=True)
class CaptionerSettings(Settings):
    attributes: int = size(1000)  # the most that the detector looks for
    whole_photo: bool = True  # the image's summary also reads region 0, the whole photo, on its own
    # The paper's way: all regions alike, by each batch's statistics. Else region 0 has statistics and weights apart.
    batch_norm: bool = added(False, before=True)
    # The share of training photos that show only region 0, as sentences do. At 1 the model never reads more.
    grid_dropout: float = bounded(0.0, 0, 1)

    @classmethod
    def suited_to(cls, data: CaptionDataset) -> dict[str, float]:
        """The defaults that depend on the data."""
        return {"grid_dropout": {0.0: 1.0, 1.0: 0.0}.get(data.grid_share, MIXED_GRID_DROPOUT)}


class _BackboneSlot(keras.Layer):
    """Puts the backbone among a model's weights, but not in its files: Keras saves what `dir` lists."""

    backbone: "Backbone | None" = None

    def __init__(self) -> None:
        super().__init__(name="backbone")
        self.built = True

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name != "backbone"]


class Captioner(keras.Model, FeatureCaptioner):
    """The base of the model families. Make one with `for_dataset`, or open one with `load_model`.

    Args:
        schema: What the model reads and writes: a data set's features, and its vocabulary.
        name: The Keras model's name.
        dtype: A Keras dtype policy, such as `"mixed_bfloat16"`.
        **settings: Fields of the family's `Settings`.
    """

    Settings: ClassVar[type[CaptionerSettings]]
    settings: CaptionerSettings
    _trainer: Trainer | None = None

    def __init__(
        self, schema: Schema, *, name: str | None = None, dtype: str | keras.DTypePolicy | None = None, **settings: Any
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        self.schema = schema
        self.settings = self.Settings.of(settings)
        self.seen_photos = SeenPhotos()
        self.calibration = Calibration()
        self.seeds = keras.random.SeedGenerator()
        self.supports_jit = False
        self._slot = _BackboneSlot()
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
    def _for_pairs(cls, pairs: tf.data.Dataset, backbone: "BackboneSource", grid: int, given: dict[str, Any]) -> Self:
        from keras_vscap.vision.encoder import ImageEncoder

        if not isinstance(pairs, tf.data.Dataset):
            raise InputError("for_dataset takes a CaptionDataset, or a tf.data.Dataset of (pixels, captions).")
        check_names(given, [*cls.Settings.names(), *TextSettings.names(), "name", "dtype"])
        text = {name: given.pop(name) for name in TextSettings.names() if name in given}
        encoder = ImageEncoder(backbone, Grid(grid))
        with tempfile.TemporaryDirectory() as folder:
            model = cls.for_dataset(CaptionDataset(store_pairs(pairs, encoder, Path(folder)).folder, **text), **given)
        model._encoder, model.seen_photos = encoder, SeenPhotos()  # pixels have no file to know them by
        return model

    @classmethod
    def schema_of(cls, data: CaptionDataset, settings: CaptionerSettings) -> Schema:
        return data.schema

    def adapt(self, data: CaptionDataset, bfloat16: bool = False) -> None:
        """Learns what stays fixed while the decoder trains. `bfloat16` is for the detector's large products."""
        self.seen_photos = self.seen_photos.including(data.training_photos())
        train = self.encoded(data.batches("train", detector_batch_size(data.count("train"))))
        val = self.encoded(data.batches("val", 100)) if data.count("val") else None
        fit_detector(self.detector, self.attribute_words, self.schema.vocabulary, train, val, bfloat16)

    @property
    def attribute_words(self) -> tuple[str, ...]:
        return self.schema.attributes or attribute_words(self.schema.vocabulary, self.settings.attributes)

    @property
    def has_gate(self) -> bool:
        """Whether attributes have a direct path to their words, so that 0 and 1 are taken as certain."""
        return getattr(self.settings, "attribute_gate", False)

    @cached_property
    def attribute_ids(self) -> np.ndarray:
        """Each attribute's token, or padding if the model has moved on to another language."""
        return np.array([self.schema.vocabulary.ids.get(word, PAD) for word in self.attribute_words], np.int32)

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
        return features | {"attributes": self.attributes(features)} if "regions" in features else features

    def has_seen(self, entry: Entry) -> bool:
        return entry in self.seen_photos

    # Confidence

    def support(self, features: Features, tokens: tf.Tensor) -> tf.Tensor:
        return word_support(self.attributes(features), self.attribute_words, self.schema.vocabulary, tokens)

    def confidence(self, features: Features, tokens: tf.Tensor) -> tf.Tensor:
        """From 0 to 1, for each of the captions [images, captions, steps]."""
        return self.calibration.confidence(picture_vectors(features), self.support(features, tokens))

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
        self.note_tuning()
        self.calibration = calibrated(self, data, validation_data)

    # The backbone

    @property
    def backbone(self) -> "Backbone":
        """The image network, as a Keras model. It is frozen, and joins this model's weights when first asked for.

        Example:
            ```python
            model.backbone.unfreeze(blocks=2)  # or .trainable = True, or .enable_lora(rank=8)
            model.compile(keras.optimizers.Adam(1e-4))
            ```
        """
        if self._slot.backbone is None:
            self._slot.backbone = self.image_encoder().backbone
        return self._slot.backbone

    def __dir__(self) -> list[str]:
        """Keras reads every attribute when it saves or loads, and this one would load the backbone."""
        return [name for name in super().__dir__() if name != "backbone"]

    def tuned_variables(self) -> list[keras.Variable]:
        return [weight for weight in self._slot.weights if weight.trainable] if self.trainable else []

    def decoder_variables(self) -> list[keras.Variable]:
        """All but the backbone's."""
        others = set(map(id, self._slot.variables))
        return [variable for variable in self.variables if id(variable) not in others]

    def note_tuning(self) -> None:
        if self._encoder and self._slot.backbone:  # nothing else can have changed it
            if self._encoder.backbone is not self._slot.backbone:
                raise InputError("The backbone was replaced after model.backbone was used. Load the model again.")
            self._set_tuning(self._encoder.note_tuning())

    def _set_tuning(self, tuned: TunedWeights) -> None:
        if tuned.checksum != self.schema.encoder.tuning:
            self.schema = replace(self.schema, encoder=self.schema.encoder.with_tuning(tuned.checksum), tuned=tuned)
            if self._trainer:
                self._trainer.fingerprints.assign(self.schema.stored_fingerprints)

    @keras.Model.trainable.setter
    def trainable(self, value: bool) -> None:
        keras.Model.trainable.fset(self, value)
        self.detector.trainable = False  # it has a loss of its own, in `adapt`

    # Training

    def default_objective(self) -> Objective:
        raise NotImplementedError

    def compile(
        self,
        optimizer: keras.Optimizer | str | None = "adam",
        objective: Objective | None = None,
        *,
        backbone_lr_scale: float = BACKBONE_LR_SCALE,
        bfloat16: bool | None = None,
        **kwargs: object,
    ) -> None:
        """As in Keras, with `objective` in place of `loss` and `metrics`.

        Args:
            optimizer: Any Keras optimizer, or its name.
            objective: `CrossEntropy()` by default, or `SelfCritical(reward)`.
            backbone_lr_scale: A trainable backbone's learning rate, as a share of the optimizer's.
            bfloat16: Whether a float32 model's large matrix products are in bfloat16 while it trains. By default they
                are, on a processor that has instructions for it.
            **kwargs: Keras's `run_eagerly`, `steps_per_execution` and `auto_scale_loss`.

        Example:
            ```python
            model.compile(keras.optimizers.Adam(1e-3), objective=CrossEntropy(label_smoothing=0))
            ```
        """
        objective = objective or self.default_objective()
        refused = ("loss", "loss_weights", "metrics", "weighted_metrics")
        if any(map(kwargs.get, refused)) or not hasattr(objective, "log_names"):
            raise InputError("A captioner takes objective=CrossEntropy() or the like in place of loss and metrics.")
        if kwargs.get("jit_compile") not in (None, False, "auto"):
            raise InputError(
                "XLA would compile each step anew, since each batch has its own token count. Leave out jit_compile."
            )
        if getattr(optimizer, "dynamic_loss_scale", False):
            kwargs["auto_scale_loss"] = False
        self._trainer = Trainer(self, objective, backbone_lr_scale, has_bfloat16() if bfloat16 is None else bfloat16)
        super().compile(optimizer, **kwargs | {"jit_compile": False})

    def fit(self, x: object = None, y: object = None, *args: object, **kwargs: Any) -> keras.callbacks.History:
        """As in Keras, but for `class_weight`.

        Args:
            x: `CaptionDataset.batches`, a data set of (pixels, captions), or pixels [images, height, width, 3].
            y: With pixels, a string or a list of strings for each image.
            *args: Keras's own.
            **kwargs: Keras's own.

        Example:
            ```python
            model.fit(pixels, ["A dog runs.", "Two cats sleep."], epochs=3)
            ```
        """
        _refuse_class_weight(kwargs)
        if isinstance(held_out := kwargs.get("validation_data"), tuple | list) and len(held_out) > 1:
            kwargs["validation_data"] = (held_out[0], _targets(*held_out[:2]), *held_out[2:])
        try:
            return super().fit(x, _targets(x, y), *args, **kwargs)
        finally:
            self.note_tuning()

    def evaluate(self, x: object = None, y: object = None, *args: object, **kwargs: object) -> object:
        """As in Keras, on what `fit` takes."""
        return super().evaluate(x, _targets(x, y), *args, **kwargs)

    def train_on_batch(self, x: object, y: object = None, *args: object, **kwargs: object) -> object:
        _refuse_class_weight(kwargs)
        return super().train_on_batch(x, _targets(x, y), *args, **kwargs)

    def test_on_batch(self, x: object, y: object = None, *args: object, **kwargs: object) -> object:
        return super().test_on_batch(x, _targets(x, y), *args, **kwargs)

    def _maybe_symbolic_build(self, iterator: object = None, data_batch: object = None) -> None:
        """Under a strategy, Keras would average a batch over replicas to build a model that is built already."""
        self.note_tuning()

    def make_train_function(self, force: bool = False) -> None:
        if not self.optimizer.built:
            with self.distribute_strategy.scope():
                self.optimizer.build(self.trainable_weights)
        super().make_train_function(force)

    @property
    def metrics(self) -> list[keras.Metric]:
        return list(self._trainer.means.values()) if self._trainer else []

    @tf.autograph.experimental.do_not_convert
    def train_step(self, data: Data) -> dict[str, tf.Tensor]:
        assert self._trainer  # Keras has checked that the model is compiled
        return self._trainer.train_step(data)

    @tf.autograph.experimental.do_not_convert
    def test_step(self, data: Data) -> dict[str, tf.Tensor]:
        assert self._trainer
        return self._trainer.test_step(data)

    def predict(self, x: object, *args: object, **kwargs: object) -> np.ndarray:
        """Captions for pixels or for `data.features(...)`. Batches with token ids get what calling the model gives."""
        return _decoded(super().predict(x, *args, **kwargs))

    def predict_on_batch(self, x: object) -> np.ndarray:
        return _decoded(super().predict_on_batch(x))

    def predict_step(self, data: Data) -> tf.Tensor:
        x, _, _ = keras.utils.unpack_x_y_sample_weight(data)
        if isinstance(x, dict) and "captions" in x and x["captions"].dtype != tf.string:
            return self(self.with_features(x))
        return tf.constant(self.generate(x))

    def make_predict_function(self, force: bool = False) -> None:
        """Not traced, since photos are resized and sentences are chosen outside the graph."""
        parts = self.distribute_strategy.experimental_local_results
        self.predict_function = lambda steps: tf.concat([self.predict_step(p) for s in steps for p in parts(s)], 0)

    def quantize(self, *args: object, **kwargs: object) -> NoReturn:
        raise InputError('The cells read their kernels directly. Quantize an export: export(..., quantize="int8").')

    # Files

    def copy(self, dtype: str | keras.DTypePolicy) -> Self:
        """With the same weights, uncompiled, and with its backbone not loaded."""
        copied = self.from_config(self.get_config() | {"dtype": dtype})
        copied.schema = self.schema
        for new, old in zip(copied.variables, self.decoder_variables(), strict=True):
            new.assign(old.value)
        return copied

    def save_for_use(self, path: PathLike) -> None:
        """Saves without the optimizer, which is twice the model's size. The file is whole or absent.

        Args:
            path: A `.keras` file.
        """
        with replacing(as_path(path)) as draft:
            self.copy("float32").save(draft)

    def save_own_variables(self, store: MutableMapping[str, np.ndarray]) -> None:
        super().save_own_variables(store)
        self.note_tuning()
        for place, array in self.schema.tuned.arrays.items():
            store[TUNED + place] = array

    def load_own_variables(self, store: Mapping[str, np.ndarray]) -> None:
        names = list(store.keys())
        super().load_own_variables({name: store[name] for name in names if not name.startswith(TUNED)})
        tuned = TunedWeights({name.removeprefix(TUNED): store[name] for name in names if name.startswith(TUNED)})
        if self._encoder:
            self._encoder.set_tuning(tuned)
        self._set_tuning(tuned)

    def get_config(self) -> dict[str, Any]:
        self.note_tuning()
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
        if "calibration" in config:
            model.calibration = Calibration.from_config(config["calibration"], schema.feature_size)
        return model

    def get_compile_config(self) -> dict[str, Any]:
        """Also says what is trained, since the optimizer's state fits only those weights."""
        if not self._trainer:
            return {}
        objective = self._trainer.objective
        if not (is_stored := is_storable(objective)):
            warnings.warn(UNSTORED, stacklevel=2)
        return super().get_compile_config() | {
            "objective": keras.saving.serialize_keras_object(objective) if is_stored else "code",
            "backbone_lr_scale": self._trainer.backbone_lr_scale,
            "bfloat16": None if self._trainer.has_bfloat16_products else False,
            "decoder_layers": layer_states(self._decoder_layers()),
            "backbone_layers": self.tuned_variables() and layer_states(self.backbone._flatten_layers()),
            "is_optimizer_built": getattr(self.optimizer, "built", False),
        }

    def compile_from_config(self, config: dict[str, Any]) -> None:
        config = keras.saving.deserialize_keras_object(config)
        if states := config.pop("decoder_layers", None):
            restore_layer_states(self._decoder_layers(), states)
        if states := config.pop("backbone_layers", None):
            restore_layer_states(self.backbone._flatten_layers(), states)
        if config.get("objective") == "code":
            config["objective"] = UnstoredObjective()
        is_optimizer_built = config.pop("is_optimizer_built", True)
        self.compile(**config)
        if is_optimizer_built:
            self.optimizer.build(self.trainable_weights)

    def _decoder_layers(self) -> list[keras.Layer]:
        others = set(map(id, self._slot._flatten_layers()))
        return [layer for layer in self._flatten_layers() if id(layer) not in others]


def _targets(x: object, y: object) -> object:
    """Where there is no `y`, Keras drops `sample_weight`."""
    return as_strings(x.get("captions") if y is None and isinstance(x, dict) else y)


def _refuse_class_weight(arguments: Mapping[str, object]) -> None:
    if arguments.get("class_weight"):
        raise InputError("Captions have no classes, so class_weight does not apply. Weigh images with sample_weight.")


def _decoded(outputs: np.ndarray) -> np.ndarray:
    return np.array([text.decode() for text in outputs]) if outputs.dtype == object else outputs
