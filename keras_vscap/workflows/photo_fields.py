"""Turns the table's rows into the fields of photos, for ExifTool to write."""

import logging
from pathlib import Path

from tfrecords_tools.captions.caption_table import CaptionTable

logger = logging.getLogger(__name__)


def photo_fields(path: Path) -> list[dict[str, object]]:
    """ExifTool cannot import the table itself: it would write `confidence` over a portrait's depth data."""
    from keras_vscap.decoding.options import UNSURE  # a look at a caption file need not load the options

    table, photos, unsure = CaptionTable.open(path), [], 0
    for row in table.rows():
        if row.certainty < UNSURE and not row.is_checked:
            unsure += 1
        elif caption := row.caption.strip():
            fields: dict[str, object] = {"XMP-dc:Description": caption, "XMP-iptcCore:AltTextAccessibility": caption}
            if keywords := list(filter(None, map(str.strip, row.keywords.split(",")))):
                fields["XMP-dc:Subject"] = keywords
            photo = (table.folder / row.image).as_posix()
            # ExifTool looks up the file that it writes, which may be the photo's sidecar.
            photos += [{"SourceFile": file, **fields} for file in (photo, f"{photo}.xmp")]
    if unsure:
        logger.warning("Left out %d unsure captions. Check them with `vscap review`.", unsure)
    return photos
