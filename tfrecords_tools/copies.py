"""Finds the photos that are copies of each other, even after they were resized or saved again."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from tqdm import tqdm

from tfrecords_tools.errors import InputError
from tfrecords_tools.manifest import Entry
from tfrecords_tools.matching import PhotoFolder
from tfrecords_tools.photos import load_photo

SIDE = 16  # of the thumbnails that are compared
# Two copies' thumbnails differ by less than this, as a root mean square: in levels of 255, and of their contrast.
MAX_LEVELS, MAX_SHARE = 4.0, 0.08
NEIGHBOURS = 8  # that each photo is compared with; more copies than that are joined through each other
THREADS = 8


def find_copies(entries: Sequence[Entry], folder: str | None) -> dict[str, int]:
    """A number for each photo's digest, which its copies share. With no folder, only equal files are copies."""
    images = {entry.photo: entry.image for entry in entries}
    if folder is None or len(images) < 2:
        return {photo: number for number, photo in enumerate(images)}
    photos = PhotoFolder(folder)

    def thumbnail(image: str) -> np.ndarray:
        try:
            return load_photo(photos.locate(image), SIDE)
        except InputError:  # It is skipped and named later. With no contrast, it is the copy of none.
            return np.zeros((SIDE, SIDE, 3), np.uint8)

    pool = ThreadPoolExecutor(THREADS)
    try:
        loaded = pool.map(thumbnail, images.values())
        thumbnails = list(tqdm(loaded, "Finding copies", len(images), leave=False, unit=" photos", disable=None))
    finally:
        pool.shutdown(cancel_futures=True)
    return dict(zip(images, group_alike(np.stack(thumbnails)).tolist(), strict=True))


def group_alike(thumbnails: np.ndarray) -> np.ndarray:
    """From uint8 [photos, SIDE, SIDE, 3] to each photo's group."""
    count = len(thumbnails)
    # Means of 4 × 4 blocks differ no more than the thumbnails do, and a tree finds their neighbours quickly.
    blocks = thumbnails.reshape(count, 4, SIDE // 4, 4, SIDE // 4, 3).mean((2, 4, 5)).reshape(count, 16)
    _, nearest = KDTree(blocks).query(blocks, k=1 + NEIGHBOURS, distance_upper_bound=MAX_LEVELS * 4)
    pairs = []
    for one, others in enumerate(nearest):
        others = others[others < count]  # the tree fills its answer up with `count`
        pixels = thumbnails[one].astype(np.float32)
        contrast = np.sqrt(pixels.var((0, 1)).mean())
        differences = np.sqrt(np.square(thumbnails[others] - pixels).mean((1, 2, 3)))
        pairs += [(one, other) for other in others[differences < min(MAX_LEVELS, MAX_SHARE * contrast)]]
    links = coo_array((np.ones(len(pairs)), np.array(pairs, int).reshape(-1, 2).T), shape=(count, count))
    return connected_components(links, directed=False)[1]
