"""Opens a model and explains one photo with it."""

from collections.abc import Mapping, Sequence

from keras_vscap.explaining.editing import STRENGTH, Edits
from keras_vscap.explaining.explainer import Explainer
from keras_vscap.explaining.explanation import Explanation
from keras_vscap.workflows.loading import Models, load_model
from tfrecords_tools.photos import Photo


def explain(
    model: Models,
    photo: Photo,
    *,
    raised: str | Sequence[str] = (),
    suppressed: str | Sequence[str] = (),
    swapped: Mapping[str, str] | None = None,
    strength: float = STRENGTH,
    precision: str = "auto",
    **options: object,
) -> Explanation:
    """Captions a photo, and keeps the attributes that the model detected and where it looked for each word.

    Args:
        model: A captioner, a run folder, a `.keras` file or a shipped model's name. None is the shipped default.
        photo: A path, encoded bytes, a Pillow image or an array.
        raised: Attributes that the decoder reads as certain, whatever was detected.
        suppressed: Attributes that it reads as absent.
        swapped: Old attribute → new one. The old is suppressed and the new raised.
        strength: From 1 to 32, for a model with no attribute gate: it reads them as `strength` and `1 - strength`.
        precision: As in `load_model`. By default the caption is the one that `vscap caption` gives.
        **options: Fields of `DecodingOptions`, such as `beam` and `style`, but not `sample` or `n_best`.

    Returns:
        The explanation. With edits, its `unedited` is the one without them.

    Example:
        ```python
        found = keras_vscap.explain("mobile", "dog.jpg", swapped={"snow": "sand"})
        print(found.unedited.caption, "→", found.caption)
        ```
    """
    edits = Edits.of(raised, suppressed, swapped, strength)
    return Explainer(load_model(model, precision=precision), photo).explain(edits, **options)
