"""The options and the output that `vscap score` and `vscap evaluate` share."""

import argparse
import dataclasses
import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from keras_vscap.cli.options import RESULT_ROLES, add_column_arguments, add_overwrite_argument, columns_from, one_line
from tfrecords_tools.files import write_text

if TYPE_CHECKING:
    from keras_vscap.metrics import Report

logger = logging.getLogger(__name__)

BASELINE_LINES = {"start": "CIDEr of the start", "nearest": "CIDEr of nearest"}
DIVERSITY_LINES = {
    "distinct_share": ("Distinct captions", ".1%"),
    "novel_share": ("Novel captions", ".1%"),
    "dangling_share": ("Dangling endings", ".1%"),
    "words_used": ("Words used", ","),
    "mean_length": ("Mean length", ".1f"),
}


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("report")
    group.add_argument("--json", action="store_true", help="print one JSON object")
    group.add_argument("--no-meteor", action="store_true", help="skip METEOR, which is slow and needs Java")
    group.add_argument("--per-image", type=Path, metavar="FILE", help="write each image's scores as JSON lines")
    group.add_argument("--intervals", action="store_true", help="add 95%% bootstrap confidence intervals")
    group.add_argument(
        "--compare", type=Path, metavar="OTHER_RESULTS", help="test the difference from another system's results"
    )
    group.add_argument("--diversity", action="store_true", help="add how varied the captions are")
    group.add_argument("--objects", type=Path, metavar="FILE", help="add CHAIR, from JSON of each image's objects")
    add_overwrite_argument(parser)
    add_column_arguments(parser, RESULT_ROLES, prefix="compare-", file="OTHER_RESULTS")


def print_report(
    arguments: argparse.Namespace,
    results: Mapping[str, str],
    references: Mapping[str, Sequence[str]],
    *,
    training_captions: Iterable[str] | None = None,
    image_ids: Mapping[str, int | str] | None = None,
    extra: Mapping[str, float] | None = None,
    baselines: Mapping[str, float] | None = None,
    with_words: bool = False,
) -> "Report":
    """Scores `results` and prints what `arguments` ask for. `extra` figures are printed after the scores.

    `baselines` has the CIDEr of each of `BASELINE_LINES`. `with_words` adds the words that are missed and wrong.
    """
    from keras_vscap.metrics import Scorer
    from keras_vscap.metrics.chair import chair, read_objects
    from keras_vscap.metrics.files import read_rival
    from keras_vscap.metrics.word_errors import word_errors

    image_ids, extra = image_ids or {}, dict(extra or {})
    if arguments.objects:
        extra |= chair(results, references, read_objects(arguments.objects))
    rival_columns = columns_from(arguments, "compare_")
    rival = read_rival(arguments.compare, references, image_ids, rival_columns) if arguments.compare else None
    scorer = Scorer(references)
    report = scorer.score(results, meteor=not arguments.no_meteor)

    notes = list(report.notes)
    sections: dict[str, dict] = {"baselines": dict(baselines)} if baselines else {}
    if arguments.intervals:
        sections["intervals"] = {name: interval._asdict() for name, interval in report.intervals().items()}
    if rival:
        other = scorer.score(rival, meteor="METEOR" in report.measures)
        notes += [f"{arguments.compare}: {note}" for note in other.notes if note not in report.notes]
        sections["comparison"] = {name: gap._asdict() for name, gap in report.compare(other).items()}
    if with_words:
        sections["words"] = word_errors(report.results, references)
    if arguments.diversity:
        sections["diversity"] = dataclasses.asdict(report.diversity(training_captions))

    if arguments.per_image:
        lines = (
            json.dumps({"image": image, "image_id": image_ids.get(image), "caption": results[image], **scores}) + "\n"
            for image, scores in report.per_image().items()
        )
        write_text(arguments.per_image, "".join(lines), overwrite=arguments.overwrite)
    for note in notes:
        logger.warning(note)
    if arguments.json:
        print(json.dumps({**report.scores, **extra, **sections, "signature": report.signature, "notes": notes}))
    else:
        print(*_table(report.scores, extra, sections), report.signature, sep="\n")
    return report


def _table(
    scores: Mapping[str, float | None], extra: Mapping[str, float], sections: Mapping[str, dict]
) -> Iterator[str]:
    for name, score in scores.items():
        line = f"{name:<18}" + (f"{'n/a':>8}" if score is None else f"{score:8.2f}")
        if interval := sections.get("intervals", {}).get(name):
            line += "  [{low:6.2f}, {high:6.2f}]".format(**interval)
        if gap := sections.get("comparison", {}).get(name):
            line += "  {difference:+7.2f} [{low:+7.2f}, {high:+7.2f}] vs other, p = {p_value:.3f}".format(**gap)
        yield line
    for name, score in sections.get("baselines", {}).items():
        yield f"{BASELINE_LINES[name]:<18}{score:8.2f}"
    for name, value in extra.items():
        yield f"{name:<18}{value:{'8d' if isinstance(value, int) else '8.2f'}}"
    for key, value in sections.get("diversity", {}).items():
        if value is not None:
            label, style = DIVERSITY_LINES[key]
            yield f"{label:<18}{value:>8{style}}"
    for kind, errors in sections.get("words", {}).items():
        yield f"{kind.capitalize() + ' words':<18}{one_line(', '.join(map(str, errors)))}"
