"""The best and worst captions of a split beside their photos and references, as one HTML file."""

import base64
import io
import logging
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

from keras_vscap.explaining.pictures import shrunk
from keras_vscap.metrics import Report
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, write_text
from tfrecords_tools.matching import PhotoFolder
from tfrecords_tools.photos import open_photo

logger = logging.getLogger(__name__)

SHOWN = 20  # at each end
PHOTO_SIZE = 400
HEAD = """<!doctype html>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark }
body { font: 15px/1.4 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
body { overflow-wrap: anywhere }
th, td { padding: .1rem 1.2rem .1rem 0; text-align: left; white-space: nowrap }
table { display: block; overflow-x: auto }
article { display: flex; flex-wrap: wrap; gap: 1rem; padding: 1rem 0; border-top: 1px solid #8884 }
article img { width: 16rem; max-height: 14rem; object-fit: contain; object-position: top }
article div { flex: 1 1 20rem }
h3, ul { margin: 0 0 .4rem }
small { opacity: .7 }
</style>"""


def write_gallery(
    path: PathLike,
    report: Report,
    references: Mapping[str, Sequence[str]],
    photos: PathLike | None = None,
    *,
    title: str = "Captions",
    count: int = SHOWN,
) -> None:
    """Shows `count` captions from each end. `photos` is their folder; a photo that is not there is left out."""
    metric = "CIDEr" if "CIDEr" in report.measures else "ROUGE-L"
    scores = dict(zip(report.results, report.measures[metric].per_image().tolist(), strict=True))
    ranked = sorted(scores, key=lambda image: -scores[image])
    best = ranked[: min(count, (len(ranked) + 1) // 2)]
    worst = ranked[len(best) :][::-1][:count]
    pictures = _pictures(photos, best + worst)

    def entry(image: str) -> str:
        items = "".join(f'<li dir="auto">{escape(text)}</li>' for text in references[image])
        return (
            f'<article>{pictures.get(image, "")}<div><h3 dir="auto">{escape(report.results[image])}</h3>'
            f"<ul>{items}</ul><small>{metric} {scores[image]:.1f} · {escape(image)}</small></div></article>"
        )

    names = "".join(f"<th>{name}</th>" for name in report.measures)
    totals = "".join(f"<td>{measure.total():.1f}</td>" for measure in report.measures.values())
    parts = [HEAD, f"<title>{escape(title)}</title><h1>{escape(title)}</h1>"]
    parts += [f"<table><tr>{names}</tr><tr>{totals}</tr></table>"]
    parts += [f"<p><small>{escape(note)}</small></p>" for note in (report.signature, *report.notes)]
    for end, images in (("Best", best), ("Worst", worst)):
        if images:
            parts += [f"<h2>{end} {len(images)} of {len(ranked):,} by {metric}</h2>", *map(entry, images)]
    write_text(Path(path), "\n".join(parts).encode(errors="replace").decode())  # a path may not be UTF-8


def _pictures(photos: PathLike | None, images: Sequence[str]) -> dict[str, str]:
    if photos is None or not Path(photos).is_dir():
        cause = "the data set was not made from any" if photos is None else f"{photos} is gone"
        logger.warning("The report has no photos, since %s.", cause)
        return {}
    folder, pictures = PhotoFolder(photos), {}
    for image in images:
        try:
            shrunk(open_photo(folder.locate(image)), PHOTO_SIZE).save(jpeg := io.BytesIO(), "JPEG", quality=80)
        except InputError as error:
            logger.warning("The report lacks a photo. %s", error)
        else:
            encoded = base64.b64encode(jpeg.getvalue()).decode()
            pictures[image] = f'<img alt="{escape(image)}" src="data:image/jpeg;base64,{encoded}">'
    return pictures
