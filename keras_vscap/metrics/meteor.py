"""METEOR 1.5 (Denkowski and Lavie 2014) from the jar that pycocoevalcap ships.

The jar aligns the words, in one run with a time limit, and the closing formula is applied here.
pycocoevalcap's wrapper asks Java for that too, which fails under a decimal comma and hangs if Java dies.
"""

import importlib.resources
import shutil
import subprocess
from collections.abc import Sequence

import numpy as np

# Loading the paraphrase table takes about ten seconds on an idle core, and an image a few milliseconds.
STARTUP_SECONDS = 90.0
SECONDS_PER_IMAGE = 0.05

# The jar's settings for English.
MATCHER_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])  # exact, stem, synonym, paraphrase
ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75

# The columns that the jar prints. Each pair is (caption, reference).
_LENGTHS = slice(0, 2)
_FUNCTION_WORDS = slice(2, 4)
_MATCHES_BY_KIND = slice(4, 20)  # [matcher, content or function word, pair]
_CHUNKS = 20
_MATCHES = slice(21, 23)
_COLUMNS = 23


class MeteorUnavailable(Exception):
    """METEOR cannot be had. The message says why."""


def meteor_statistics(captions: Sequence[Sequence[str]], references: Sequence[Sequence[Sequence[str]]]) -> np.ndarray:
    """Each tokenized caption's counts against its best reference."""
    # The tokenizer parts "|||" into single bars, so no caption can hold the separator.
    requests = [
        " ||| ".join(["SCORE", *map(" ".join, theirs), " ".join(caption)])
        for caption, theirs in zip(captions, references, strict=True)
    ]
    answers = _ask_java(requests)
    try:
        statistics = np.array([line.split() for line in answers], float).reshape(len(requests), _COLUMNS)
    except ValueError as error:
        raise MeteorUnavailable("Java did not answer for every image. Check that `java` works.") from error
    # A caption that is matched whole and in order is not fragmented at all.
    whole = (statistics[:, _MATCHES] == statistics[:, _LENGTHS]).all(axis=1) & (statistics[:, _CHUNKS] == 1)
    statistics[whole, _CHUNKS] = 0
    return statistics


def meteor_score(statistics: np.ndarray) -> np.ndarray:
    """METEOR from one image's statistics or from their sum over many."""
    function_words = statistics[..., _FUNCTION_WORDS]
    lengths = DELTA * (statistics[..., _LENGTHS] - function_words) + (1 - DELTA) * function_words
    by_kind = statistics[..., _MATCHES_BY_KIND].reshape(*statistics.shape[:-1], -1, 2, 2)
    matched = np.einsum("...mkp,m,k->...p", by_kind, MATCHER_WEIGHTS, [DELTA, 1 - DELTA])
    with np.errstate(invalid="ignore"):  # 0 / 0 where nothing matches
        precision, recall = np.moveaxis(matched / lengths, -1, 0)
        mean = precision * recall / (ALPHA * precision + (1 - ALPHA) * recall)
        fragmentation = statistics[..., _CHUNKS] / statistics[..., _MATCHES].mean(axis=-1)
    return np.nan_to_num(mean * (1 - GAMMA * fragmentation**BETA))


def _ask_java(requests: Sequence[str]) -> list[str]:
    java = shutil.which("java")
    if java is None:
        raise MeteorUnavailable("it needs Java. Install a Java runtime, so that `java` is on the PATH.")
    jar = importlib.resources.files("pycocoevalcap") / "meteor" / "meteor-1.5.jar"
    settings = ["-Xmx2G", "-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US"]
    seconds = STARTUP_SECONDS + SECONDS_PER_IMAGE * len(requests)
    try:
        finished = subprocess.run(
            [java, *settings, "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm"],
            input="\n".join(requests) + "\n",
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired as error:
        raise MeteorUnavailable(f"Java did not finish in {seconds:.0f} s. Check that `java` works.") from error
    except OSError as error:
        raise MeteorUnavailable(f"{java} did not start ({error.strerror}). Reinstall Java.") from error
    if finished.returncode:
        complaint = (finished.stderr + finished.stdout).strip().partition("\n")[0][:200] or "no message"
        raise MeteorUnavailable(
            f"Java stopped with status {finished.returncode} ({complaint}). It needs up to 2 GB of memory."
        )
    return finished.stdout.splitlines()
