"""The preprocessing rule inside the served graph: the twin of `tfrecords_tools.photos.load_photo`."""

from collections.abc import Callable, Sequence
from functools import partial

import tensorflow as tf

from keras_vscap.export.photo_headers import (
    Bytes,
    Header,
    gif_header,
    gif_over_white,
    jpeg_header,
    png_has_alpha,
    png_header,
)
from keras_vscap.runtime.saved_model import SERVED_FORMATS
from tfrecords_tools.photos import MAX_PIXELS, SHORTCUT_MARGIN

MAX_LOSSLESS_PIXELS = 50_000_000  # only a JPEG can be decoded at a fraction of its size
MAX_SIDE = 65_000
MAX_WIDENED_HEIGHT = 4096
JPEG_RATIOS = (1, 2, 4, 8)

Decoded = tuple[tf.Tensor, tf.Tensor]  # uint8 pixels, and an error or the empty string


def decode_photos(files: tf.Tensor, size: int) -> Decoded:
    """From [batch] strings to [batch, size, size, 3]. An item with an error is black."""
    outputs = (tf.TensorSpec([size, size, 3], tf.uint8), tf.TensorSpec([], tf.string))
    return tf.map_fn(partial(_decode_photo, size=size), files, fn_output_signature=outputs)


def _decode_photo(data: tf.Tensor, size: int) -> Decoded:
    file = Bytes(data)

    def refuse(error: str) -> Callable[[], Decoded]:
        return lambda: (tf.zeros([size, size, 3], tf.uint8), tf.constant(error))

    def attempt(name: str, read_header: Callable, decode: Callable, limit: int) -> Decoded:
        header = read_header(file)
        is_broken = ~header.is_sound | (tf.minimum(header.width, header.height) == 0)
        is_large = (tf.maximum(header.width, header.height) > MAX_SIDE) | (header.width * header.height > limit)
        refusals = [
            (is_broken, refuse(f"The {name} is cut off, damaged, or of a rare kind.")),
            (is_large, refuse(f"The {name} is over the limit of {limit:,} pixels, or {MAX_SIDE:,} a side.")),
        ]
        return _first_case(
            refusals, lambda: (_squash(_upright(decode(file, header, size), header.orientation), size), tf.constant(""))
        )

    readers = {
        "JPEG": (jpeg_header, _decode_jpeg, MAX_PIXELS),
        "PNG": (png_header, _decode_png, MAX_LOSSLESS_PIXELS),
        "GIF": (gif_header, _decode_gif, MAX_LOSSLESS_PIXELS),
    }
    cases = [(file.has(magic, 0), partial(attempt, name, *readers[name])) for name, magic in SERVED_FORMATS.items()]
    return _first_case(cases, refuse(f"These bytes are not one of: {', '.join(SERVED_FORMATS)}."))


def _first_case(cases: Sequence[tuple[tf.Tensor, Callable[[], Decoded]]], otherwise: Callable[[], Decoded]) -> Decoded:
    return tf.cond(*cases[0], lambda: _first_case(cases[1:], otherwise)) if cases else otherwise()


def _decode_jpeg(file: Bytes, header: Header, size: int) -> tf.Tensor:
    """As Pillow does it: the accurate DCT, and a large photo decoded at a fraction of its size."""
    room = tf.minimum(header.width, header.height) // (SHORTCUT_MARGIN * size)
    decoders = [partial(tf.io.decode_jpeg, file.data, 3, ratio, dct_method="INTEGER_ACCURATE") for ratio in JPEG_RATIOS]
    return tf.switch_case(tf.reduce_sum(tf.cast(room >= JPEG_RATIOS[1:], tf.int32)), decoders)


def _decode_png(file: Bytes, header: Header, size: int) -> tf.Tensor:
    def over_white() -> tf.Tensor:
        colour, alpha = tf.split(tf.io.decode_png(file.data, 4), [3, 1], axis=2)
        ink = tf.cast(255 - colour, tf.float32) * (tf.cast(alpha, tf.float32) / 255)
        return 255 - tf.cast(ink + 0.5, tf.uint8)

    # Asked for an alpha channel that a file of under 8 bits lacks, the decoder makes up a wrong one.
    return tf.cond(png_has_alpha(file), over_white, lambda: tf.io.decode_png(file.data, 3))


def _decode_gif(file: Bytes, header: Header, size: int) -> tf.Tensor:
    return tf.io.decode_image(gif_over_white(file), 3, expand_animations=False)


def _upright(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    image = tf.cond(orientation >= 5, lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    # For each orientation from 1 on: whether to flip top and bottom, and left and right.
    flips = tf.gather([[False, False], [False, True], [True, True], [True, False]] * 2, orientation - 1)
    return tf.ensure_shape(tf.reverse(image, tf.where(flips)[:, 0]), [None, None, 3])


def _squash(image: tf.Tensor, size: int) -> tf.Tensor:
    """Across, rounded to bytes, and then down. A tall sliver goes down first, or widening it would fill the memory."""
    height, width, _ = tf.unstack(tf.shape(image))
    is_sliver = (width < size) & (height > MAX_WIDENED_HEIGHT)
    for shape in (tf.where(is_sliver, [size, width], [height, size]), [size, size]):
        image = tf.saturate_cast(tf.image.resize(image, shape, "bicubic", antialias=True) + 0.5, tf.uint8)
    return image
