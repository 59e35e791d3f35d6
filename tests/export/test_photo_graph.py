"""The served graph's preprocessing against Pillow's."""

import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from keras_vscap.export.photo_graph import decode_photos
from tfrecords_tools.errors import InputError
from tfrecords_tools.photos import load_photo

SIZE = 32
COLOURS = Image.fromarray(np.random.default_rng(0).integers(0, 256, (5, 5, 3), np.uint8))
PICTURE = COLOURS.resize((90, 60), Image.Resampling.BICUBIC)


@pytest.fixture(scope="module")
def decode():
    function = tf.function(
        lambda files: decode_photos(files, SIZE), [tf.TensorSpec([None], tf.string)], autograph=False
    )
    return lambda files: [part.numpy() for part in function(tf.constant(files, tf.string))]


def encoded(picture, format, **options):
    with io.BytesIO() as file:
        picture.save(file, format, **options)
        return file.getvalue()


def turned(orientation, endian):
    exif = Image.Exif()
    exif.endian, exif[0x010F], exif[0x0112] = endian, "maker", orientation
    return exif


def see_through():
    picture = PICTURE.convert("RGBA")
    picture.putalpha(PICTURE.convert("L"))
    return picture


FILES = {
    **{f"jpeg-{n}": encoded(PICTURE, "JPEG", exif=turned(n, "<>"[n % 2])) for n in range(10)},
    "png-6": encoded(PICTURE, "PNG", exif=turned(6, ">")),
    "progressive": encoded(PICTURE, "JPEG", progressive=True),
    "restarts": encoded(PICTURE, "JPEG", restart_marker_blocks=2),
    "late-comment": encoded(PICTURE, "JPEG")[:-2] + b"\xff\xfe\x00\x04hi\xff\xd9",
    "trailer": encoded(PICTURE, "JPEG") + b"a video follows",
    "large": encoded(PICTURE.resize((900, 600)), "JPEG", exif=turned(8, "<")),
    **{f"jpeg-{mode}": encoded(PICTURE.convert(mode), "JPEG") for mode in ("L", "CMYK")},
    **{f"png-{mode}": encoded(PICTURE.convert(mode), "PNG") for mode in ("1", "L", "P", "RGB")},
    **{f"png-{mode}": encoded(see_through().convert(mode), "PNG") for mode in ("RGBA", "LA")},
    "png-clear": encoded(PICTURE.quantize(8), "PNG", transparency=2),
    "gif": encoded(PICTURE, "GIF", save_all=True, append_images=[PICTURE.rotate(90)], comment="hello", loop=0),
    "gif-clear": encoded(PICTURE.quantize(8), "GIF", transparency=2),
}


@pytest.mark.parametrize("name", FILES)
def test_the_graph_sees_what_pillow_sees(decode, name):
    (pixels,), (error,) = decode([FILES[name]])
    assert error == b""
    assert np.abs(pixels.astype(int) - load_photo(FILES[name], SIZE)).mean() < (
        1 if name in ("large", "jpeg-CMYK") else 0.1
    )


def test_bad_items_fail_alone(decode):
    png = FILES["png-RGB"]
    bad = {
        b"": b"not one of",
        b"just some text": b"not one of",
        encoded(PICTURE, "WEBP"): b"not one of",
        png[:16] + (30_000).to_bytes(4) * 2 + png[24:]: b"limit",
        png[:16] + (1).to_bytes(4) + (20_000_000).to_bytes(4) + png[24:]: b"limit",
        png[:16] + b"\xff" * 8 + png[24:]: b"limit",
        png[:24] + b"\x07" + png[25:]: b"damaged",
    }
    pixels, errors = decode([png, *bad])
    assert errors[0] == b"" and pixels[0].any()
    assert all(cause in error for cause, error in zip(bad.values(), errors[1:], strict=True))


@pytest.mark.parametrize("name", ["jpeg-6", "progressive", "png-RGBA", "gif"])
def test_a_file_cut_off_anywhere_sets_its_error(decode, name):
    ends = [*range(60), *np.random.default_rng(0).integers(60, len(FILES[name]), 60)]
    assert all(decode([FILES[name][:end] for end in ends])[1])


def test_real_samples(decode, shared):
    paths = [path for path in (shared / "samples/images").rglob("*") if path.suffix.lower() in (".jpg", ".png", ".gif")]
    assert len(paths) > 100
    for path, pixels, error in zip(paths, *decode([path.read_bytes() for path in paths]), strict=True):
        try:
            expected = load_photo(path, SIZE)
        except InputError:
            assert error, path
        else:
            assert not error and np.abs(pixels.astype(int) - expected).mean() < 1.5, path


@pytest.mark.parametrize("marker", [0x02, 0xC0, 0xC4, 0xD8, 0xDB, 0xE5])
def test_a_stray_marker_in_a_jpeg_fails_only_that_item(decode, marker):
    good = FILES["jpeg-1"]
    _, errors = decode([good, good[:-200] + bytes([0xFF, marker, 0x70, 0x70]) + good[-196:]])
    assert errors[0] == b"" and b"damaged" in errors[1]


@pytest.mark.parametrize("shape", [(1, 65_000), (65_000, 1)])
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_sliver_is_never_widened_at_its_full_height(shape, orientation, monkeypatch):
    resize, areas = tf.image.resize, []

    def measured(image, size, *arguments, **options):
        areas.append(np.prod(size))
        return resize(image, size, *arguments, **options)

    monkeypatch.setattr(tf.image, "resize", measured)
    file = encoded(PICTURE.resize(shape), "PNG", exif=turned(orientation, ">"))
    (pixels,), _ = decode_photos(tf.constant([file]), SIZE)
    assert max(areas) == SIZE * SIZE and np.abs(pixels.numpy().astype(int) - load_photo(file, SIZE)).mean() < 1
