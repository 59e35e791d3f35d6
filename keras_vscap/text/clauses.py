"""Sentence styles from a spaCy parse, and new captions in the rare styles made from an image's own."""

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

STYLES = ("simple", "compound", "complex")

FINITE_TAGS = {"VBZ", "VBP", "VBD", "MD"}
SUBJECTS = {"nsubj", "nsubjpass", "expl", "csubj"}
DEPENDENT_CLAUSES = {"advcl", "relcl", "ccomp", "csubj", "acl", "pcomp"}
PRONOUNS = {"man": "he", "boy": "he", "guy": "he", "woman": "she", "girl": "she", "lady": "she", "dog": "it"}
MOST_JOINED_WORDS = 22

Sentence: TypeAlias = Any  # spaCy's Doc
Word: TypeAlias = Any  # spaCy's Token


def style_of(sentence: Sentence) -> str:
    """Only finite clauses with a subject count: "a dog running in snow" and "a dog runs and jumps" are simple."""
    clauses = _finite_clauses(sentence)
    if any(clause.dep_ in DEPENDENT_CLAUSES and _is_introduced(clause) for clause in clauses):
        return "complex"
    # Two clauses joined by a comma alone come out of the parser as one inside the other.
    return "compound" if len(clauses) > 1 else "simple"


def derive(sentences: Sequence[Sentence], style: str) -> str | None:
    """A compound or complex caption for an image, from its parsed captions.

    People write too few of these to learn from: one caption in a hundred is compound.
    """
    if style == "compound":
        for sentence in sentences:
            for word in sentence[1:]:
                if word.dep_ == "mark" and word.lower_ in ("while", "as") and word.head in _finite_clauses(sentence):
                    return f"{sentence[: word.i].text} and {sentence[word.i + 1 :].text}"

    clauses = [subject for sentence in sentences[:8] if (subject := _opening_subject(sentence))]
    pairs = [
        (first, second)
        for first, second in itertools.permutations(clauses, 2)
        if len(first.doc) + len(second.doc) <= MOST_JOINED_WORDS and first.head.lower_[:3] != second.head.lower_[:3]
    ]
    if not pairs:
        return None
    first, second = min(pairs, key=lambda pair: _repetition(*pair))
    predicate = second.doc[second.right_edge.i + 1 :].text
    link = "and" if style == "compound" else "while"
    return f"{first.doc.text.rstrip(' .!')} {link} {_named_again(second, first)} {predicate}"


def _finite_clauses(sentence: Sentence) -> list[Word]:
    def is_finite(word: Word) -> bool:
        verbs = [word, *(child for child in word.children if child.dep_ in ("aux", "auxpass"))]
        return any(verb.tag_ in FINITE_TAGS for verb in verbs)

    return [word for word in sentence if any(child.dep_ in SUBJECTS for child in word.children) and is_finite(word)]


def _is_introduced(clause: Word) -> bool:
    """True for a relative clause, and for one that opens with a word like "while", "that" or "where"."""
    return clause.dep_ == "relcl" or any(child.dep_ == "mark" or child.tag_.startswith("W") for child in clause.lefts)


def _opening_subject(sentence: Sentence) -> Word | None:
    """The subject of a sentence that is one clause and starts with it."""
    clauses = _finite_clauses(sentence)
    subjects = [word for word in clauses[0].lefts if word.dep_.startswith("nsubj")] if len(clauses) == 1 else []
    return subjects[0] if subjects and subjects[0].left_edge.i == 0 else None


def _repetition(first: Word, second: Word) -> tuple[int, int]:
    """How many content words the second predicate repeats, and then its length."""
    said, predicate = {word.lower_ for word in first.doc}, second.doc[second.right_edge.i + 1 :]
    return sum(word.lower_ in said for word in predicate if not word.is_stop), len(predicate)


def _named_again(subject: Word, earlier: Word) -> str:
    """The second clause's subject: shortened if the first clause has named it."""
    if subject.lower_ not in {word.lower_ for word in earlier.subtree}:
        named = subject.doc[: subject.right_edge.i + 1].text
        return named if subject.doc[0].pos_ == "PROPN" else named[0].lower() + named[1:]
    if subject.tag_ == "NNS" or subject.conjuncts:
        return "they"
    return PRONOUNS.get(subject.lower_, f"the {subject.lower_}")
