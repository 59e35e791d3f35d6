"""The best and worst captions of a split beside their photos and references, as one HTML file."""

import logging
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

from keras_vscap.explaining.pictures import fitted, img_element
from keras_vscap.metrics import Report
from keras_vscap.metrics.word_errors import word_errors
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, write_text
from tfrecords_tools.matching import PhotoFolder
from tfrecords_tools.photos import open_photo

logger = logging.getLogger(__name__)

SHOWN = 20  # at each end
PHOTO_SIZE = 400
WORD_HEADINGS = {
    "missed": "Missed, of the photos whose references say it",
    "wrong": "Wrong, of the captions that say it",
}
HEAD = """<!doctype html>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark }
body { font: 15px/1.4 system-ui, sans-serif; max-width: 60rem; margin: auto; padding: 0 1rem; overflow-wrap: anywhere }
nav, dl, article { display: flex; flex-wrap: wrap; gap: .5rem 1.5rem }
nav { position: sticky; top: 0; padding: .7rem 0; background: Canvas; border-bottom: 1px solid #8884 }
h1, h2 { font-size: 1.4rem; scroll-margin-top: 4rem }
article { padding: 1rem 0; border-top: 1px solid #8884 }
article img { width: 16rem; max-height: 14rem; object-fit: contain; object-position: top }
article dl { display: block; flex: 1 1 20rem; margin: 0 }
dt, small { font-size: .85rem; opacity: .75 }
dd { margin: 0 0 .3rem }
dt:first-child + dd { font-size: 1.15rem; font-weight: bold }
</style>"""


def write_gallery(
    path: PathLike,
    report: Report,
    references: Mapping[str, Sequence[str]],
    photos: PathLike | None,
    *,
    title: str,
    baselines: Mapping[str, float] | None = None,
    overwrite: bool = False,
) -> None:
    """Shows SHOWN captions from each end. `photos` is their folder; a photo that is not there is left out.

    `baselines` are further scores, by their labels.
    """
    metric = "CIDEr" if "CIDEr" in report.measures else "ROUGE-L"
    scores = dict(zip(report.results, report.measures[metric].per_image().tolist(), strict=True))
    ranked = sorted(scores, key=lambda image: -scores[image])
    best = ranked[: min(SHOWN, (len(ranked) + 1) // 2)]
    worst = ranked[len(best) :][::-1][:SHOWN]
    ends = {end: images for end, images in (("Best", best), ("Worst", worst)) if images}
    pictures = _pictures(photos, best + worst)

    def entry(image: str) -> str:
        terms = _terms("Model's caption", report.results[image]) + _terms("References", *references[image])
        terms += _terms(f"{metric} of {image}", f"{scores[image]:.1f}")
        return f"<article>{pictures.get(image, '')}<dl>{terms}</dl></article>"

    links = "".join(f'<a href="#{end}">{end} {len(images)}</a>' for end, images in ends.items())
    figures = {name: each.total() for name, each in report.measures.items()} | dict(baselines or {})
    totals = "".join(f"<div>{_terms(name, f'{figure:.1f}')}</div>" for name, figure in figures.items())
    parts = [HEAD, f"<title>{escape(title)}</title>", f'<nav><a href="#Scores">Scores</a>{links}</nav>']
    parts += [f'<h1 id="Scores">{escape(title)}</h1><dl>{totals}</dl>']
    parts += [f"<p><small>{escape(note)}</small></p>" for note in (report.signature, *report.notes)]
    for kind, errors in word_errors(report.results, references).items():
        listed = ", ".join(f"<bdi>{escape(word)}</bdi> {count} of {total}" for word, count, total in errors)
        parts += [f"<p><small>{WORD_HEADINGS[kind]}</small><br>{listed or 'None'}</p>"]
    for end, images in ends.items():
        parts += [f'<h2 id="{end}">{end} {len(images)} of {len(ranked):,} by {metric}</h2>', *map(entry, images)]
    page = "\n".join(parts).encode(errors="replace").decode()  # a path may not be UTF-8
    write_text(Path(path), page, overwrite=overwrite)


def _terms(label: str, *texts: str) -> str:
    return f"<dt>{escape(label)}</dt>" + "".join(f'<dd dir="auto">{escape(text)}</dd>' for text in texts)


def _pictures(photos: PathLike | None, images: Sequence[str]) -> dict[str, str]:
    if photos is None or not Path(photos).is_dir():
        cause = "the data set was not made from any" if photos is None else f"{photos} is gone"
        logger.warning("The report has no photos, since %s.", cause)
        return {}
    folder, pictures = PhotoFolder(photos), {}
    for image in images:
        try:
            pictures[image] = img_element(fitted(open_photo(folder.locate(image)), PHOTO_SIZE, enlarge=False), image)
        except InputError as error:
            logger.warning("The report lacks a photo. %s", error)
    return pictures
