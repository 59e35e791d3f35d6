"""Shows on a photo where a word's attention lies."""

import numpy as np
from PIL import Image, ImageDraw

from keras_vscap.explaining.explanation import ExplainedWord, Explanation

DIMMED = 0.4  # the brightness of what gets no attention
OUTLINE = (255, 214, 0)
HEAT = 0.5  # the heat map's opacity


def shrunk(photo: Image.Image, side: int) -> Image.Image:
    """At most `side` pixels either way."""
    return photo if max(photo.size) <= side else fitted(photo, side)


def fitted(photo: Image.Image, side: int) -> Image.Image:
    """With `side` pixels the longer way."""
    width, height = (max(1, round(length * side / max(photo.size))) for length in photo.size)
    return photo.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)


def highlight(explanation: Explanation, word: ExplainedWord, side: int) -> Image.Image:
    """The photo under the word's heat map or box, or bare if the model has no attention."""
    photo = fitted(explanation.preview, side)
    if word.attention is None or word.box is None:
        return photo
    if explanation.grid:
        return _heat_map(photo, np.reshape(word.attention[1:], (explanation.grid, explanation.grid)))
    left, top, right, bottom = np.round(np.divide(word.box, 2 * explanation.size) * (2 * photo.size)).astype(int)
    picture = photo.point(lambda level: round(DIMMED * level))
    picture.paste(photo.crop((left, top, right, bottom)), (left, top))
    corners = (left, top, max(left, right - 1), max(top, bottom - 1))
    ImageDraw.Draw(picture).rectangle(corners, outline=OUTLINE, width=max(1, side // 100))
    return picture


def _heat_map(photo: Image.Image, cells: np.ndarray) -> Image.Image:
    """Colours run from no attention to that of the word's strongest cell."""
    from matplotlib import colormaps  # slow to import

    levels = Image.fromarray((cells / max(cells.max(), 1e-30)).astype(np.float32))
    smooth = np.asarray(levels.resize(photo.size, Image.Resampling.BICUBIC)).clip(0, 1)
    return Image.blend(photo, Image.fromarray(colormaps["inferno"](smooth, bytes=True)[..., :3]), HEAT)
