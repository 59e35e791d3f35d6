import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from tfrecords_tools import photos
from tfrecords_tools.errors import InputError
from tfrecords_tools.matching import PhotoFolder
from tfrecords_tools.photos import FORMATS, find_photos, load_photo, open_photo

CORNERS = np.array([[[200, 40, 40], [40, 200, 40]], [[40, 40, 200], [220, 220, 220]]], np.uint8)
PICTURE = Image.fromarray(CORNERS).resize((96, 64), Image.Resampling.BILINEAR)
PIXELS = np.array(PICTURE)


def encoded(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def distance(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


def test_the_rule_is_a_bicubic_squash():
    loaded = load_photo(encoded(PICTURE, "PNG"), 16)
    assert loaded.dtype == np.uint8
    np.testing.assert_array_equal(loaded, PICTURE.resize((16, 16), Image.Resampling.BICUBIC))


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_under_a_wrong_extension(tmp_path, format):
    path = tmp_path / "犬 1.JPG"
    path.write_bytes(encoded(PICTURE, format))
    assert distance(open_photo(path), PICTURE) < 4


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_are_turned_upright_once(format, orientation):
    across = PIXELS.swapaxes(0, 1) if orientation > 4 else PIXELS
    rows, columns = {1: (1, 1), 2: (1, -1), 3: (-1, -1), 0: (-1, 1)}[orientation % 4]
    if orientation > 4:
        rows, columns = columns, rows
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = encoded(Image.fromarray(across[::rows, ::columns]), format, exif=exif.tobytes())
    for photo in (data, Image.open(io.BytesIO(data)), open_photo(data)):
        assert distance(open_photo(photo), PICTURE) < 4


def test_damaged_metadata_is_passed_over():
    assert distance(open_photo(encoded(PICTURE, "WEBP", exif=b"Exif\0\0nonsense")), PICTURE) < 4
    assert distance(open_photo(encoded(PICTURE.convert("CMYK"), "JPEG", icc_profile=b"nonsense")), PICTURE) < 4


def test_transparency_goes_over_white():
    assert (load_photo(Image.new("RGBA", (4, 4), (0, 0, 255, 51)), 2) == (204, 204, 255)).all()
    assert (load_photo(Image.new("LA", (4, 4), (0, 0)), 2) == 255).all()
    for mode in ("P", "L", "I;16"):
        assert (load_photo(encoded(Image.new(mode, (4, 4), 0), "PNG", transparency=0), 2) == 255).all()


def test_cmyk_and_deep_grey():
    assert distance(open_photo(encoded(PICTURE.convert("CMYK"), "JPEG")), PICTURE) < 4
    grey = PIXELS[..., 0]
    for deep, format in [(grey.astype(np.uint16) * 257, "PNG"), (grey / np.float32(255), "TIFF")]:
        np.testing.assert_array_equal(open_photo(encoded(Image.fromarray(deep), format)).split()[0], grey)


def test_all_kinds_of_input_agree(tmp_path):
    path = tmp_path / "a.png"
    PICTURE.save(path)
    arrays = [PIXELS, PIXELS / 255, PIXELS.astype("float32"), PIXELS.astype(int), PIXELS.astype("uint16") * 257]
    with ThreadPoolExecutor(2) as pool:
        for loaded in pool.map(lambda photo: load_photo(photo, 16), [str(path), path.read_bytes(), *arrays]):
            np.testing.assert_array_equal(loaded, load_photo(PICTURE, 16))


@pytest.mark.parametrize(
    "array", [PIXELS / 127.5 - 1, PIXELS / 64, PIXELS * np.nan, PIXELS[None], PIXELS.transpose(2, 0, 1), PIXELS[:0]]
)
def test_unclear_arrays_are_refused(array):
    with pytest.raises(InputError, match="values run from|shaped"):
        load_photo(array, 16)


@pytest.mark.parametrize("format", FORMATS)
@settings(derandomize=True, deadline=None, max_examples=12, database=None)
@given(share=st.floats(0, 0.95))
def test_cut_off_files_are_refused(format, share):
    data = encoded(PICTURE, format)
    with pytest.raises(InputError, match="damaged"):
        load_photo(data[: int(len(data) * share)], 16)


def test_a_jpeg_padded_with_zeros_is_refused():
    with pytest.raises(InputError, match="cut off"):
        load_photo(encoded(PICTURE, "JPEG")[:-200] + bytes(50_000), 16)


def test_other_formats_missing_files_and_the_pixel_limit(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="not a photo"):
        load_photo(encoded(PICTURE, "EPS"), 16)
    with pytest.raises(InputError, match="Cannot read"):
        load_photo(tmp_path / "absent.jpg", 16)
    monkeypatch.setattr(photos, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match="limit of 1,000 pixels"):
        load_photo(encoded(PICTURE, "PNG"), 16)


@pytest.mark.parametrize("size", [(1, 70_000), (70_000, 1)])
def test_a_thin_photo_is_refused_before_it_is_decoded(size):
    with pytest.raises(InputError, match="65,535 a side"):
        load_photo(encoded(Image.new("L", size), "PNG")[:60], 16)


def test_importing_leaves_pillows_guard_alone():
    code = """
import warnings
from PIL import Image
before = Image.MAX_IMAGE_PIXELS
import tfrecords_tools.photos
assert Image.MAX_IMAGE_PIXELS == before and "DecompressionBomb" not in str(warnings.filters)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_phones_formats_are_read_past_pillows_guard(monkeypatch):
    *phones, other = (encoded(PICTURE, format) for format in ("JPEG", "PNG", "HEIF", "BMP"))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert all(distance(open_photo(data), PICTURE) < 4 for data in phones)
    with pytest.raises(InputError, match="too large"):
        load_photo(other, 16)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_past_the_guard_is_drafted_turned_and_checked_like_any_other(monkeypatch, progressive):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    PICTURE.resize((601, 403)).save(file, "JPEG", exif=exif, progressive=progressive)
    expected = load_photo(file.getvalue(), 16)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100_000)
    np.testing.assert_array_equal(load_photo(file.getvalue(), 16), expected)
    with pytest.raises(InputError, match="cut off"):
        load_photo(file.getvalue()[:-200], 16)


def test_special_files_are_refused_but_the_shells_pipes_are_read(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    (tmp_path / "device.jpg").symlink_to(os.devnull)
    for path in (tmp_path / "pipe.jpg", tmp_path / "device.jpg", tmp_path):
        with pytest.raises(InputError, match=f"{path.name} is a folder, a pipe or a device"):
            load_photo(path, 16)
    reading, writing = os.pipe()
    os.write(writing, encoded(PICTURE, "JPEG"))
    os.close(writing)
    assert distance(open_photo(f"/dev/fd/{reading}"), PICTURE) < 4
    os.close(reading)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_shortcuts_for_large_photos_barely_show(format):
    noise = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
    data = encoded(Image.fromarray(noise).resize((1203, 901)), format)
    assert distance(load_photo(data, 32), open_photo(data).resize((32, 32), Image.Resampling.BICUBIC)) < 1


def test_real_photos(shared):
    folder = shared / "samples/images"
    upright = load_photo(folder / "exif_orientation/Landscape_1.jpg", 32)
    assert all(distance(load_photo(path, 32), upright) < 3 for path in folder.glob("exif_orientation/*.jpg"))
    hopper = load_photo(folder / "encodings/hopper.bmp", 32)
    assert all(distance(load_photo(path, 32), hopper) < 4 for path in folder.glob("encodings/hopper.*"))
    assert {load_photo(path, 8).shape for path in find_photos([folder])} == {(8, 8, 3)}


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "photos"
    for name in ["b.JPG", "a.jpg", "a.png", "sub/café.heic", "notes.txt", "._b.JPG", ".cache/c.jpg"]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    (tmp_path / "outside.jpg").touch()
    return folder


def test_find_photos(folder):
    (folder / "sub/loop").symlink_to(folder)
    found = [path.relative_to(folder).as_posix() for path in find_photos([folder / "notes.txt", folder])]
    assert found == ["notes.txt", "a.jpg", "a.png", "b.JPG", "sub/café.heic"]


@pytest.mark.parametrize("name", ["sub/café.heic", ".\\sub\\café.heic", "SUB/cafe\u0301.HEIC", "sub/café"])
def test_names_as_people_type_them(folder, name):
    assert PhotoFolder(folder).locate(name).samefile(folder / "sub/café.heic")


def test_links_and_absolute_names_inside_the_folder(folder):
    (folder / "link.jpg").symlink_to(folder.parent / "outside.jpg")
    assert PhotoFolder(folder).locate("link.jpg") == folder / "link.jpg"
    assert PhotoFolder(folder).locate(str(folder / "a.jpg")) == folder / "a.jpg"


def test_names_that_are_refused(folder):
    locate = PhotoFolder(folder).locate
    outside = ["../outside.jpg", "sub\\..\\..\\outside.jpg", f"{folder.parent}/outside.jpg"]
    for name in [*outside, f"{folder}/../outside.jpg", f"{folder}/x://../../../outside.jpg"]:
        with pytest.raises(InputError, match="points outside"):
            locate(name)
    for name in ["absent.jpg", "a.jpg.1", "sub", "x" * 5000]:
        with pytest.raises(InputError, match="is not in"):
            locate(name)
    with pytest.raises(InputError, match="could be"):
        locate("a")
