"""The decoder that `vscap caption` keeps: a decoder-only int8 export, with a second signature that takes a request."""

import numpy as np
import tensorflow as tf

from keras_vscap.decoding.graph import Outputs, caption_graph
from keras_vscap.decoding.request import Request, make_request, no_edits
from keras_vscap.export.plan import Exportable, Plan, traced
from keras_vscap.export.tflite import as_tflite
from keras_vscap.runtime.converted import BY_REQUEST, PLAIN

FIXED_SHAPES = (
    "edits",
    "is_edited",
    "phrase_first_tokens",
    "move_kinds",
    "allowed_attributes",
    "allowed_names",
)  # they depend on the model alone


def convert_decoder(model: Exportable, beam: int, n_best: int) -> bytes:
    plan = Plan(model, encoder=None, given={"beam": beam, "n_best": n_best}, weights="int8")
    language, features = model.schema.language, plan.feature_specs(batch_size=1)

    def caption(regions: tf.Tensor, mask: tf.Tensor, request: Request) -> Outputs:
        outputs = caption_graph(model, {"regions": regions, "mask": mask}, request, plan.options, notes=True)
        return {name: values[0] for name, values in outputs.items()}

    usual = make_request(language, plan.options)
    example = make_request(language, plan.options, every_rule=True) | no_edits(model.attribute_count)
    request = {name: _spec(name, table) for name, table in example.items()}
    signatures = {
        PLAIN: traced(lambda regions, mask: caption(regions, mask, usual), *features),
        BY_REQUEST: traced(caption, *features, request),
    }
    return as_tflite(plan, signatures)


def _spec(name: str, table: np.ndarray) -> tf.TensorSpec:
    if name in FIXED_SHAPES:
        return tf.TensorSpec(table.shape, table.dtype, name)
    if name.startswith("own_"):  # a row for each name
        return tf.TensorSpec([None, *table.shape[1:]], table.dtype, name)
    return tf.TensorSpec([None] * table.ndim, table.dtype, name)
