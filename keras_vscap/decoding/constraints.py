"""Turns `ban`, `include` and `prefix` into a finite-state machine over a vocabulary's tokens.

The machine reads text and not ids, so it makes no difference which pieces spell a word. Its state has two parts:
a node, which is the end of the caption as far as a phrase could start there, and a bit for each included phrase.
A move writes one token, or a whole included phrase. Loads without TensorFlow.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import regex

from keras_vscap.decoding.phrases import LETTER, folded, says, whole
from keras_vscap.text import END, FIRST_WORD
from keras_vscap.text.scored_words import UNSPACED_CHARACTER
from keras_vscap.text.token_list import TokenList
from keras_vscap.text.tokens import NO_CLOSING, Token, as_bytes
from tfrecords_tools.errors import InputError

DEAD, ENDED, WITHIN_A_WORD, BETWEEN_WORDS = range(4)  # the nodes that every machine has
WORD, NO_WAY = 2**12, 2**28  # a cost is WORD × words + tokens, so that the fewest words come first
_LENGTHENS = regex.compile(rf"{LETTER}|[\p{{M}}\p{{Cf}}'’_-]|$")  # an empty token could hide one that does
_ENDS_IN_A_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]$")
_TYPED_WORD = regex.compile(rf"{LETTER}+(?:['’-]{LETTER}+)*")
_WHOLE_WORD = regex.compile(rf"{_TYPED_WORD.pattern}|\S")
_LONE_BYTE = regex.compile(r"\p{Cs}")


class Spelled(NamedTuple):
    text: str
    tokens: tuple[int, ...]
    words: int

    @property
    def cost(self) -> int:
        return WORD * self.words + len(self.tokens)


class Machine(NamedTuple):
    """Moves that act alike are of one kind. Each included phrase is a kind of its own, and they come last."""

    prefix: Spelled
    included: list[Spelled]
    first_node: int  # after the prefix
    kinds: np.ndarray  # [tokens + included]
    costs: np.ndarray  # [kinds]
    next_nodes: np.ndarray  # [nodes, kinds]
    costs_to_end: np.ndarray  # [2 ** included, nodes]: of the shortest way to finish the caption
    must_go_on: np.ndarray  # [nodes]: a banned word stands there, unless the next piece makes it another


def free_machine(vocabulary: TokenList) -> Machine:
    """Allows every token. As in all machines, no move of kind 0 is allowed."""
    return Machine(
        prefix=Spelled("", (), 0),
        included=[],
        first_node=0,
        kinds=np.ones(len(vocabulary), np.int32),
        costs=np.array([NO_WAY, 0]),
        next_nodes=np.zeros((1, 2), np.int32),
        costs_to_end=np.zeros((1, 1), np.int32),
        must_go_on=np.zeros(1, bool),
    )


@lru_cache(maxsize=8)
def compile_machine(vocabulary: TokenList, ban: tuple[str, ...], include: tuple[str, ...], prefix: str) -> Machine:
    opening, included = _spell(vocabulary, prefix, _not_said_by_others(include, prefix))
    matcher = _Matcher(ban, [phrase.text for phrase in included])
    kinds, next_nodes, costs, lengthens = _kinds_of_moves(vocabulary, included, matcher)

    # What the user typed ends in a whole word. So it leads to a copy of its node, where no move may lengthen it.
    originals = list(range(len(next_nodes)))

    def sealed(nodes: np.ndarray, phrase: Spelled) -> np.ndarray:
        if not _ENDS_IN_A_WORD.search(phrase.text):
            return nodes
        different, places = np.unique(nodes, return_inverse=True)
        originals.extend(different)
        return len(originals) - len(different) + places

    for kind, phrase in enumerate(included, -len(included)):
        next_nodes[:, kind] = sealed(next_nodes[:, kind], phrase)
    first_node = int(sealed(matcher.read(opening.text)[[BETWEEN_WORDS]], opening)[0])
    next_nodes = next_nodes[originals]
    next_nodes[len(matcher.said) :, lengthens] = DEAD

    costs_to_end = _costs_to_end(next_nodes, costs, matcher.said[originals], len(included))
    must_go_on = (matcher.read(" ") == DEAD) & (np.arange(len(matcher.said)) > ENDED)
    return Machine(opening, included, first_node, kinds, costs, next_nodes, costs_to_end, must_go_on[originals])


class _Matcher:
    """Aho and Corasick's automaton over folded text. A banned phrase leads to DEAD."""

    def __init__(self, banned: Sequence[str], included: Sequence[str]) -> None:
        bad, wanted = tuple(map(whole, banned)), list(map(whole, included))
        starts = {phrase[:end] for phrase in (" ", *bad, *wanted) for end in range(len(phrase) + 1)}
        nodes = {tail: node for node, tail in enumerate(sorted(sorted(starts), key=len), WITHIN_A_WORD)}
        self._symbols = {symbol: number for number, symbol in enumerate(set("".join(starts)), 1)}  # 0 is any other
        shape = (1 + len(self._symbols), WITHIN_A_WORD + len(nodes))

        trie = np.full(shape, WITHIN_A_WORD, np.int32)
        for tail, node in list(nodes.items())[1:]:
            trie[self._symbols[tail[-1]], nodes[tail[:-1]]] = node
        self._next = np.full(shape, DEAD, np.int32)
        self.said = np.zeros(shape[1], np.int32)  # bits: the included phrases that the caption ends in
        for tail, node in nodes.items():
            endings = [nodes[tail[start:]] for start in range(len(tail) + 1) if tail[start:] in nodes]
            self._next[:, node] = trie[:, endings].max(axis=1)  # the longest has the highest number
            if tail.endswith(" "):
                self._next[self._symbols[" "], node] = node
            self.said[node] = sum(2**bit for bit, phrase in enumerate(wanted) if f"{tail.rstrip()} ".endswith(phrase))
        self._next[np.isin(self._next, [node for tail, node in nodes.items() if tail.endswith(bad)])] = DEAD

    def read(self, text: str) -> np.ndarray:
        """Where the text leads from each node."""
        nodes = np.arange(len(self.said), dtype=np.int32)
        for symbol in folded(text):
            nodes = self._next[self._symbols.get(symbol, 0)].take(nodes)
        return nodes


def _kinds_of_moves(
    vocabulary: TokenList, included: list[Spelled], matcher: _Matcher
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each move's kind. Then, by kind: its next nodes, its cost, and whether it lengthens the word before it."""
    never = (np.full_like(matcher.said, DEAD).tobytes(), 1, False)

    def effect(text: str, cost: int) -> tuple[bytes, int, bool]:
        # Only what the user typed may be spelled in bytes. Free ones could make any letter, or vanish within a word.
        return never if _LONE_BYTE.search(text) else (matcher.read(text).tobytes(), cost, bool(_LENGTHENS.match(text)))

    ending = np.where(matcher.read(f"{vocabulary.closing} ") == DEAD, DEAD, ENDED).astype(np.int32)
    different = {never: 0, (ending.tobytes(), 1, False): 1}
    kinds = [int(number == END) for number in range(FIRST_WORD)]
    for token in vocabulary.tokens:
        kinds.append(different.setdefault(effect(token.text, WORD * token.starts_word + 1), len(different)))
    effects = [*different, *(effect(phrase.text, phrase.cost) for phrase in included)]
    kinds += range(len(different), len(effects))
    columns, costs, lengthens = zip(*effects, strict=True)
    next_nodes = np.stack([np.frombuffer(column, np.int32) for column in columns], axis=1)
    return np.array(kinds, np.int32), next_nodes, np.array(costs, np.int32), np.array(lengthens)


def _costs_to_end(next_nodes: np.ndarray, costs: np.ndarray, said: np.ndarray, count: int) -> np.ndarray:
    """Bellman and Ford's shortest paths, from the states that have every phrase down to those that have none."""
    free = len(costs) - count
    table = np.full((2**count, len(next_nodes)), NO_WAY, np.int32)
    for met in reversed(range(2**count)):
        best = table[met].copy()
        best[ENDED] = 0 if met == 2**count - 1 else NO_WAY
        for bit in range(count):
            if not met & 2**bit:
                best = np.minimum(best, costs[free + bit] + table[met | 2**bit, next_nodes[:, free + bit]])
        # A phrase is first written by its own move, or else the same caption could be found twice.
        is_open = said & ~met == 0
        while not np.array_equal(best := np.where(is_open, best, NO_WAY), table[met]):
            table[met] = best
            best = np.minimum(best, (costs[:free] + best[next_nodes[:, :free]]).min(axis=1))
    return table


def _not_said_by_others(include: Sequence[str], prefix: str) -> list[str]:
    kept: list[str] = []
    for phrase in sorted(include, key=lambda phrase: -len(whole(phrase))):
        if not any(says(other, phrase) for other in (prefix, *kept)):
            kept.append(phrase)
    return kept


def _spell(vocabulary: TokenList, prefix: str, include: Sequence[str]) -> tuple[Spelled, list[Spelled]]:
    """In the tokens that training would use. The prefix stays as typed, and other words take their usual case."""
    is_unspaced = any(UNSPACED_CHARACTER.match(word) for word in vocabulary.ids)

    def token(number: int) -> Token:
        return vocabulary.tokens[number - FIRST_WORD]

    def usual(typed: regex.Match[str]) -> str:
        number = vocabulary.ids.get(typed[0].lower())
        return token(number).spelling if number else typed[0]

    def spelled(text: str, *, is_opening: bool) -> Spelled:
        if vocabulary.is_lossless:
            tokens = vocabulary.longest_matches(text, is_opening=is_opening)
        else:
            tokens = [vocabulary.ids.get(word, 0) for word in _WHOLE_WORD.findall(text.lower())]
        if not tokens or not all(tokens):
            raise InputError(f"This model has whole words only, and cannot write {text.strip()!r}. Try other words.")
        written = b"".join(as_bytes(token(number).text) for number in tokens).decode()
        return Spelled(written, tuple(tokens), len(tokens[:1]) + int(vocabulary.starts_word[tokens[1:]].sum()))

    def within_a_caption(phrase: str) -> Spelled:
        space = "" if is_unspaced and UNSPACED_CHARACTER.match(phrase) else " "
        return spelled(space + _TYPED_WORD.sub(usual, phrase), is_opening=False)

    opening = spelled(prefix, is_opening=True) if prefix else Spelled("", (), 0)
    if vocabulary.closing and prefix.endswith(vocabulary.closing):  # or the end would write a second one
        opening = opening._replace(tokens=(*opening.tokens, FIRST_WORD + vocabulary.tokens.index(NO_CLOSING)))
    return opening, list(map(within_a_caption, include))
