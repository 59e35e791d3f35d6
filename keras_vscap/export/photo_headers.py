"""Reads a photo's header inside the graph.

A graph cannot catch an error, so whatever would make a decoder fail the whole batch must be seen beforehand.
"""

from typing import NamedTuple

import tensorflow as tf

JPEG_FRAMES = (0xC0, 0xC1, 0xC2)  # baseline, extended and progressive
JPEG_END, JPEG_SCAN, JPEG_EXIF = 0xD9, 0xDA, 0xE1
JPEG_IN_SCAN = (0x00, 0xFF, *range(0xD0, 0xD8))  # what may follow 0xFF in picture data: stuffing, filler, restarts
PNG_DEPTHS = {0: (1, 2, 4, 8, 16), 2: (8, 16), 3: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}  # by colour type
ORIENTATION_TAG = 0x0112
MAX_BLOCKS = 4096  # before the picture starts


class Header(NamedTuple):
    width: tf.Tensor
    height: tf.Tensor
    orientation: tf.Tensor  # as in EXIF; 1 is upright
    is_sound: tf.Tensor  # whole, as far as its structure shows


class Bytes:
    """Reads numbers from a string. Past its end there are zeros, so no offset in a file can fail a read."""

    def __init__(self, data: tf.Tensor) -> None:
        self.data = data
        self.size = tf.cast(tf.strings.length(data), tf.int64)
        self._values = tf.io.decode_raw(data + b"\0", tf.uint8)

    def byte(self, at: tf.Tensor | int) -> tf.Tensor:
        return tf.cast(tf.gather(self._values, tf.clip_by_value(tf.cast(at, tf.int64), 0, self.size)), tf.int64)

    def number(self, at: tf.Tensor | int, size: int, little_endian: tf.Tensor | bool = False) -> tf.Tensor:
        rising = [256**n for n in range(size)]
        powers = tf.where(little_endian, tf.constant(rising, tf.int64), tf.constant(rising[::-1], tf.int64))
        digits = self.byte(tf.cast(at, tf.int64)[..., None] + list(range(size)))
        return tf.reduce_sum(digits * powers, axis=-1)

    def has(self, pattern: bytes, at: tf.Tensor | int) -> tf.Tensor:
        return (
            tf.strings.substr(self.data, tf.minimum(tf.cast(at, tf.int64), self.size), _long(len(pattern))) == pattern
        )

    def find(self, pattern: bytes) -> tf.Tensor:
        """Every place where `pattern` starts."""
        starts = tf.where(self._values == pattern[0])[:, 0]
        for offset, value in enumerate(pattern[1:], 1):
            starts = tf.boolean_mask(starts, self.byte(starts + offset) == value)
        return starts

    def last(self, pattern: bytes) -> tf.Tensor:
        """Where `pattern` last starts, or a negative number."""
        return tf.reduce_max(self.find(pattern))

    def patched(self, at: tf.Tensor, replacement: bytes) -> "Bytes":
        end = tf.minimum(at + len(replacement), self.size)
        return Bytes(
            tf.strings.substr(self.data, _long(0), at) + replacement + tf.strings.substr(self.data, end, self.size)
        )


def jpeg_header(file: Bytes) -> Header:
    def before_the_scan(at: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
        return (file.byte(at) == 0xFF) & (file.byte(at + 1) != JPEG_SCAN)

    def read_segment(at: tf.Tensor, frame: tf.Tensor, exif: tf.Tensor) -> tuple[tf.Tensor, ...]:
        marker = file.byte(at + 1)
        frame = tf.where(_among(marker, JPEG_FRAMES), at + 4, frame)
        exif = tf.where((marker == JPEG_EXIF) & file.has(b"Exif\0\0", at + 4) & (exif == file.size), at + 10, exif)
        return at + tf.where(marker == 0xFF, _long(1), 2 + file.number(at + 2, 2)), frame, exif  # 0xFF is filler

    start = (_long(2), file.size, file.size)
    scan, frame, exif = tf.while_loop(before_the_scan, read_segment, start, maximum_iterations=MAX_BLOCKS)
    is_decodable = (file.byte(frame) == 8) & _among(file.byte(frame + 5), (1, 3, 4))  # bits, and channels
    is_whole = file.has(b"\xff\xda", scan) & (file.last(b"\xff\xd9") > scan) & _scan_ends_well(file, scan)
    return Header(
        file.number(frame + 3, 2), file.number(frame + 1, 2), _orientation(file, exif), is_decodable & is_whole
    )


def _scan_ends_well(file: Bytes, scan: tf.Tensor) -> tf.Tensor:
    """Damage stops a decoder by making a stray marker. A true one ends the file, or its length leads to the next."""
    places = file.find(b"\xff")
    is_marker = (places >= scan + 2 + file.number(scan + 2, 2)) & ~_among(file.byte(places + 1), JPEG_IN_SCAN)
    end = tf.reduce_min(tf.where(is_marker, places, file.size))
    following = end + 2 + file.number(end + 2, 2)
    return _among(file.byte(end + 1), (JPEG_END, JPEG_SCAN)) | (file.byte(following) == 0xFF)


def png_header(file: Bytes) -> Header:
    def before_the_picture(at: tf.Tensor, exif: tf.Tensor) -> tf.Tensor:
        return (at < file.size) & ~file.has(b"IDAT", at + 4)

    def read_chunk(at: tf.Tensor, exif: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return at + 12 + file.number(at, 4), tf.where(file.has(b"eXIf", at + 4), at + 8, exif)

    picture, exif = tf.while_loop(before_the_picture, read_chunk, (_long(8), file.size), maximum_iterations=MAX_BLOCKS)
    layouts = [depth * 256 + colour for colour, depths in PNG_DEPTHS.items() for depth in depths]
    is_decodable = file.has(b"\0\0\0\rIHDR", 8) & _among(file.number(24, 2), layouts) & (file.number(26, 3) <= 1)
    is_whole = file.has(b"IDAT", picture + 4) & (file.last(b"IEND\xaeB`\x82") > picture)
    return Header(file.number(16, 4), file.number(20, 4), _orientation(file, exif), is_decodable & is_whole)


def png_has_alpha(file: Bytes) -> tf.Tensor:
    return (file.byte(25) >= 4) | (file.last(b"tRNS") > 0)


def gif_header(file: Bytes) -> Header:
    picture, _ = _first_gif_frame(file)
    width, height = (tf.maximum(file.number(6 + n, 2, True), file.number(picture + 5 + n, 2, True)) for n in (0, 2))
    has_palette = tf.maximum(file.byte(10), file.byte(picture + 9)) >= 0x80
    return Header(width, height, _long(1), file.has(b",", picture) & has_palette & file.has(b"\0;", file.size - 2))


def gif_over_white(file: Bytes) -> tf.Tensor:
    """The file with its transparent colour made an opaque white, since the decoder would make it black."""
    picture, control = _first_gif_frame(file)
    colour = tf.where(file.byte(picture + 9) >= 0x80, picture + 10, 13) + 3 * file.byte(control + 6)
    is_transparent = file.byte(control + 3) % 2 == 1
    return tf.cond(
        is_transparent, lambda: file.patched(colour, b"\xff" * 3).patched(control + 3, b"\0").data, lambda: file.data
    )


def _first_gif_frame(file: Bytes) -> tuple[tf.Tensor, tf.Tensor]:
    """Where the first frame starts, and where its control block does."""

    def skip_extension(at: tf.Tensor, control: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        (end,) = tf.while_loop(lambda at: file.byte(at) > 0, lambda at: (at + 1 + file.byte(at),), (at + 2,))
        return end + 1, tf.where(file.byte(at + 1) == 0xF9, at, control)

    palette = tf.where(file.byte(10) >= 0x80, 6 * 2 ** (file.byte(10) % 8), 0)
    start = (13 + palette, file.size)
    return tf.while_loop(lambda at, _: file.has(b"!", at), skip_extension, start, maximum_iterations=MAX_BLOCKS)


def _orientation(file: Bytes, exif: tf.Tensor) -> tf.Tensor:
    little = file.has(b"II", exif)
    directory = exif + file.number(exif + 4, 4, little)
    entries = directory + 2 + 12 * tf.range(file.number(directory, 2, little))
    values = tf.boolean_mask(file.number(entries + 8, 2, little), file.number(entries, 2, little) == ORIENTATION_TAG)
    value = tf.reduce_max(values)
    return tf.where((value >= 1) & (value <= 8), value, 1)


def _among(value: tf.Tensor, options: tuple[int, ...] | list[int]) -> tf.Tensor:
    return tf.reduce_any(value[..., None] == tf.constant(options, tf.int64), axis=-1)


def _long(value: int) -> tf.Tensor:
    return tf.constant(value, tf.int64)
