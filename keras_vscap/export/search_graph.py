"""A model's search as a TFLite model with int8 weights, for `vscap caption` to keep. It is not for other programs."""

from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.export.plan import Exportable, Plan, traced
from keras_vscap.vision.lite import to_tflite


def convert_search(model: Exportable, options: DecodingOptions) -> bytes:
    """From one photo's `regions` and `mask` to what `read_candidates` takes."""
    plan = Plan(model, encoder=None, options=options, weights="int8")
    search = traced(
        lambda regions, mask: model.search.spelled({"regions": regions, "mask": mask}, options), *plan.feature_specs(1)
    )
    return to_tflite(search, plan.variables, plan.weights)
