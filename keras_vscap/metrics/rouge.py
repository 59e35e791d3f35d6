"""ROUGE-L (Lin 2004), from the best precision and the best recall over the references."""

from collections.abc import Sequence

RECALL_WEIGHT = 1.2**2


def rouge_l(caption: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    common = _common_lengths(caption, references)
    if not any(common):
        return 0.0
    precision = max(common) / len(caption)
    recall = max(length / len(words) for length, words in zip(common, references, strict=True) if length)
    return (1 + RECALL_WEIGHT) * precision * recall / (recall + RECALL_WEIGHT * precision)


def _common_lengths(caption: Sequence[str], references: Sequence[Sequence[str]]) -> list[int]:
    """Longest common subsequences, with a whole row of the usual table in the bits of one integer."""
    places: dict[str, int] = {}
    for place, word in enumerate(caption):
        places[word] = places.get(word, 0) | 1 << place
    all_places = (1 << len(caption)) - 1

    lengths = []
    for reference in references:
        row = all_places  # a bit is cleared where the subsequence grows
        for own_places in filter(None, map(places.get, reference)):
            matches = row & own_places
            row = (row + matches) | (row - matches)
        lengths.append((~row & all_places).bit_count())
    return lengths
