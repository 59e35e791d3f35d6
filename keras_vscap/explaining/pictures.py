"""Draws attention on a photo, and fits pictures to a page."""

import base64
import io
from html import escape

import numpy as np
from PIL import Image, ImageDraw

DIMMED = 0.4  # the brightness of what gets no attention
OUTLINE = (255, 214, 0)
HEAT = 0.5  # the heat map's opacity


def fitted(photo: Image.Image, side: int, *, enlarge: bool = True) -> Image.Image:
    """With `side` pixels the longer way."""
    scale = side / max(photo.size) if enlarge else min(1, side / max(photo.size))
    width, height = (max(1, round(length * scale)) for length in photo.size)
    return photo.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)


def outlined(photo: Image.Image, box: np.ndarray) -> Image.Image:
    """Dims all but the box, whose sides are fractions of the photo."""
    left, top, right, bottom = np.round(box * (2 * photo.size)).astype(int).tolist()  # Pillow needs plain ints
    picture = photo.point(lambda level: round(DIMMED * level))
    picture.paste(photo.crop((left, top, right, bottom)), (left, top))
    corners = (left, top, max(left, right - 1), max(top, bottom - 1))
    ImageDraw.Draw(picture).rectangle(corners, outline=OUTLINE, width=max(1, max(photo.size) // 100))
    return picture


def heat_map(photo: Image.Image, cells: np.ndarray) -> Image.Image:
    """Colours run from no attention to that of the strongest cell."""
    from matplotlib import colormaps  # slow to import

    levels = Image.fromarray((cells / max(cells.max(), 1e-30)).astype(np.float32))
    smooth = np.asarray(levels.resize(photo.size, Image.Resampling.BICUBIC)).clip(0, 1)
    return Image.blend(photo, Image.fromarray(colormaps["inferno"](smooth, bytes=True)[..., :3]), HEAT)


def img_element(picture: Image.Image, alt: str) -> str:
    """HTML that holds the picture itself, so that a page needs no other file."""
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return f'<img alt="{escape(alt)}" src="data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}">'
