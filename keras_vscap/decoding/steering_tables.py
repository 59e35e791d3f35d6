"""Lays `ban`, `include` and `prefix` out as the flat arrays that `Steering` reads. Loads without TensorFlow."""

import numpy as np
import regex

from keras_vscap.decoding.constraints import NO_WAY, WORD, Machine, Spelled, compile_machine, free_machine
from keras_vscap.decoding.options import MAX_INCLUDED, MAX_ROWS, DecodingOptions
from keras_vscap.text import FIRST_WORD, PAD
from keras_vscap.text.scored_words import tokenize
from keras_vscap.text.token_list import TokenList
from keras_vscap.utils.constants import Constants
from tfrecords_tools.errors import InputError

SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"']*$")


def steering_tables(
    vocabulary: TokenList, options: DecodingOptions, most_words: int, constants: Constants, every_rule: bool
) -> tuple[dict[str, np.ndarray], int]:
    """The tables, and how many more steps than usual a caption then needs."""
    if options.steers:
        machine = compile_machine(vocabulary, options.ban, options.include, options.prefix)
        extra_steps = _extra_steps(machine, most_words)
    else:
        machine, extra_steps = free_machine(vocabulary), 0
    script = _Script(machine)
    free_moves = [0] * (len(machine.costs) - len(machine.included))
    bits = np.array(free_moves + [2**bit for bit in range(len(machine.included))])
    unused_phrases = [0] * (MAX_INCLUDED - len(machine.included)) * every_rule  # kind 0 is never allowed
    tables = {
        "unknown_words": _unknown_words(vocabulary, machine),
        "restart_step": len(machine.prefix.tokens) if SENTENCE_END.search(options.prefix) else 0,
        "first_node": machine.first_node,
        "first_forced_index": script.starts[0],
        "forced_tokens": script.tokens,
        "next_forced_indices": script.next_indices,
        "move_kinds": [*machine.kinds, *unused_phrases],
        "kind_costs": machine.costs,
        "kind_bits": bits,
        "kind_forced_indices": free_moves + script.starts[1:],
        "next_nodes": machine.next_nodes.ravel(),  # [nodes × kinds]
        "next_met": (np.arange(2 ** len(machine.included))[:, None] | bits).ravel(),  # [sets of phrases × kinds]
        "costs_to_end": machine.costs_to_end.ravel(),  # [sets of phrases × nodes]
        "node_deposits": constants.ban_deposit * machine.must_go_on,
    }
    if machine.included or every_rule:
        tables["phrase_first_tokens"] = [phrase.tokens[0] for phrase in machine.included] + unused_phrases
        tables |= _beams(machine.included, script, options.width)
    return {name: np.asarray(table, np.int32) for name, table in tables.items()}, extra_steps


def _unknown_words(vocabulary: TokenList, machine: Machine) -> int:
    """How many of the forced words have no token of their own."""
    typed = " ".join(phrase.text for phrase in (machine.prefix, *machine.included))
    return sum(word not in vocabulary.ids for word in tokenize(typed) if word.isalnum())


def _extra_steps(machine: Machine, most_words: int) -> int:
    least_cost = machine.prefix.cost + int(machine.costs_to_end[0, machine.first_node])
    least_words, least_steps = divmod(least_cost, WORD)
    after_one_token = machine.next_nodes[machine.first_node, machine.kinds[FIRST_WORD:]]
    can_write = least_words or (machine.costs_to_end[-1, after_one_token] < NO_WAY).any()
    if least_cost >= NO_WAY or not can_write:
        raise InputError("The banned words leave this model no way to write a caption. Ban fewer.")
    if least_words > most_words:
        raise InputError(
            f"prefix and include take {least_words} words, and max_length is {most_words}. Raise max_length."
        )
    return least_steps - least_words - 1


class _Script:
    """The tokens of the prefix and of each included phrase, one after another. Index 0 stands for none."""

    def __init__(self, machine: Machine) -> None:
        self.tokens, self.starts, left = [PAD], [], [0]
        for phrase in (machine.prefix, *machine.included):
            self.starts.append(len(self.tokens) if phrase.tokens else 0)
            self.tokens += phrase.tokens
            left += range(len(phrase.tokens), 0, -1)
        self.tokens_left = np.array(left)
        self.next_indices = np.where(self.tokens_left > 1, np.arange(len(left)) + 1, 0)
        self.tokens_left[: 1 + len(machine.prefix.tokens)] = 0  # all rows write the prefix together


def _beams(included: list[Spelled], script: _Script, width: int) -> dict[str, np.ndarray]:
    """Rows compete only with those that have the same phrases, and as many forced tokens left to write."""
    lengths = [len(phrase.tokens) for phrase in included]
    numbers = np.zeros((2 ** len(lengths), 1 + max(lengths, default=1)), np.int32)
    count = 0
    for met in reversed(range(len(numbers))):  # so that the first beam has every phrase
        longest = max((length for bit, length in enumerate(lengths) if met & 2**bit), default=1)
        numbers[met, :longest] = range(count, count + longest)
        count += longest
    if count * width > MAX_ROWS:
        raise InputError(
            f"These included words take {count} beams, so beam and n_best can be at most "
            f"{MAX_ROWS // count}. Lower them, or include fewer words."
        )
    return {
        "beams": np.arange(count),
        "row_beams": np.repeat(np.arange(count), width),
        "state_beams": numbers[:, script.tokens_left].ravel(),  # [sets of phrases × forced indices]
    }
