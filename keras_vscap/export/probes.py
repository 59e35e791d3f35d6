"""Photos to try an export on, when the user gives none."""

from PIL import Image, ImageOps

from keras_vscap.utils.cache import SHIPPED_FOLDER
from tfrecords_tools.photos import open_photo


def probe_photos() -> list[Image.Image]:
    """Each photo that comes with the package: whole, mirrored, and without its edges."""
    photos = list(map(open_photo, sorted(SHIPPED_FOLDER.glob("*.jpg"))))
    return [*photos, *map(ImageOps.mirror, photos), *(ImageOps.crop(photo, photo.height // 8) for photo in photos)]
