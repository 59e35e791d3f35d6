"""A Keras model whose backbone may be trained, and whose files keep only what that has changed."""

from collections.abc import Mapping, MutableMapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import tensorflow as tf

from keras_vscap.data.schema import Schema
from keras_vscap.models.feature_captioner import FeatureCaptioner
from keras_vscap.vision.tuning import TunedWeights
from tfrecords_tools.errors import InputError

if TYPE_CHECKING:
    from keras_vscap.vision.backbones import Backbone

TUNED = "backbone."  # starts the names of a trained backbone's weights in a file


class _BackboneSlot(keras.Layer):
    """Puts the backbone among a model's weights, but not in its files: Keras saves what `dir` lists."""

    backbone: "Backbone | None" = None

    def __init__(self) -> None:
        super().__init__(name="backbone")
        self.built = True

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name != "backbone"]


class WithBackbone(keras.Model, FeatureCaptioner):
    def __init__(self, schema: Schema, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._schema = schema
        self._slot = _BackboneSlot()

    @property
    def schema(self) -> Schema:
        """What the model reads and writes. It always describes the backbone's weights as they are now."""
        # Nothing can have changed a backbone that was never asked for, and a graph cannot read its weights.
        if self._encoder and self._slot.backbone and tf.executing_eagerly():
            if self._encoder.backbone is not self._slot.backbone:
                raise InputError("The backbone was replaced after model.backbone was used. Load the model again.")
            self._set_tuning(self._encoder.note_tuning())
        return self._schema

    @schema.setter
    def schema(self, schema: Schema) -> None:
        self._schema = schema

    def _set_tuning(self, tuned: TunedWeights) -> None:
        if tuned.checksum != self._schema.encoder.tuning:
            self._schema = replace(self._schema, encoder=self._schema.encoder.with_tuning(tuned.checksum), tuned=tuned)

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

    def save_own_variables(self, store: MutableMapping[str, np.ndarray]) -> None:
        super().save_own_variables(store)
        for place, array in self.schema.tuned.arrays.items():
            store[TUNED + place] = array

    def load_own_variables(self, store: Mapping[str, np.ndarray]) -> None:
        names = list(store.keys())
        super().load_own_variables({name: store[name] for name in names if not name.startswith(TUNED)})
        tuned = TunedWeights({name.removeprefix(TUNED): store[name] for name in names if name.startswith(TUNED)})
        if self._encoder:
            self._encoder.set_tuning(tuned)
        self._set_tuning(tuned)
