"""Writes captions one chosen word at a time, dropping each row as it ends."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from keras_vscap.cells.base import Rows, State
from keras_vscap.decoding.chunks import categorical
from keras_vscap.decoding.contract import Context, Decoder, any_rows, decode_step
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.decoding.request import make_request
from keras_vscap.decoding.rules import NEVER, Progress, Rules
from keras_vscap.text import END, PAD, START
from keras_vscap.text.vocabulary import known


class SamplerState(NamedTuple):
    """What a chooser sees. All but `tokens` cover only the rows that are still running."""

    step: tf.Tensor
    rows: Rows
    styles: tf.Tensor
    logits: tf.Tensor  # with the rules applied
    states: list[State]
    tokens: tf.Tensor  # [images × per_image, steps]: every row's words so far


class Choice(NamedTuple):
    words: tf.Tensor
    drawn: tf.Tensor | None = None  # the words first drawn, if others took their place


Sampler = Callable[[SamplerState], Choice]


class Rollout(NamedTuple):
    tokens: tf.Tensor  # [images, per_image, steps]
    drawn: tf.Tensor  # as `tokens`, but for swapped words; zeros if the sampler never swaps


class _Running(NamedTuple):
    """The rows that have not ended."""

    slots: tf.Tensor
    last: tf.Tensor
    states: list[State]
    progress: Progress


def roll_out(
    decoder: Decoder, context: Context, styles: tf.Tensor, choose: Sampler, rules: Rules | None = None
) -> Rollout:
    """Writes a caption for each of `styles` [images, per_image]. Without `rules`, the default ones hold."""
    rules = rules or Rules(decoder.schema, make_request(decoder.schema.language, DecodingOptions()))
    count, per_image, flat_styles = tf.size(styles), tf.shape(styles)[1], tf.reshape(styles, [-1])

    def write(
        step: tf.Tensor, running: _Running, tokens: tf.Tensor, drawn: tf.Tensor
    ) -> tuple[tf.Tensor, _Running, tf.Tensor, tf.Tensor]:
        slots = running.slots
        rows, row_styles = Rows(slots, per_image), tf.gather(flat_styles, slots)
        last, states = rules.restarted(step, running.last, running.states, context.states(rows))
        outputs, states, _ = decode_step(decoder, context, rows, last, row_styles, states)
        logits = decoder.logits(outputs) + rules.penalties(running.progress, tf.gather(tokens, slots), step)
        choice = choose(SamplerState(step, rows, row_styles, logits, states, tokens))
        words, progress = rules.advance(running.progress, choice.words)
        places = tf.stack([slots, tf.fill(tf.shape(slots), step)], axis=1)
        tokens = tf.tensor_scatter_nd_update(tokens, places, words)
        going_on = tf.where(words != END)[:, 0]
        kept = tf.nest.map_structure(
            lambda values: tf.gather(values, going_on), _Running(slots, words, states, progress)
        )
        if choice.drawn is not None:
            drawn = tf.tensor_scatter_nd_update(drawn, places, choice.drawn)
        return step + 1, kept, tokens, drawn

    rows = Rows.of(context.images, per_image)
    running = _Running(rows.slots, tf.fill([count], START), context.states(rows), rules.start(count))
    empty = tf.zeros([count, rules.steps], tf.int32)
    start = (tf.constant(0), running, empty, empty)
    *_, tokens, drawn = tf.while_loop(
        lambda step, running, *_: (step < rules.steps) & (tf.size(running.slots) > 0), write, start, any_rows(start)
    )
    return Rollout(*(tf.reshape(words, [-1, per_image, rules.steps]) for words in (tokens, drawn)))


def draw(logits: tf.Tensor, count: int, seed: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
    """`count` words for each row: [rows, count]."""
    return categorical(logits, count, tf.random.fold_in(seed, step))


def greedy(current: SamplerState) -> Choice:
    return Choice(tf.argmax(current.logits, axis=1, output_type=tf.int32))


def sampler(seed: tf.Tensor, options: DecodingOptions) -> Sampler:
    def choose(current: SamplerState) -> Choice:
        return Choice(draw(_likeliest(current.logits, options), 1, seed, current.step)[:, 0])

    return tempered(choose, options.temperature)


def tempered(choose: Sampler, temperature: float) -> Sampler:
    if temperature == 1:
        return choose

    def choose_tempered(current: SamplerState) -> Choice:
        logits = current.logits / temperature
        if temperature > 1:  # heat must not bring back a word that the rules forbid
            logits = tf.where(current.logits > NEVER / 2, logits, current.logits)
        return choose(current._replace(logits=logits))

    return choose_tempered


def _likeliest(logits: tf.Tensor, options: DecodingOptions) -> tf.Tensor:
    if not options.top_k and options.top_p == 1:
        return logits
    from official.nlp.modeling.ops import sampling_module  # slow to import

    if options.top_k:
        logits = sampling_module.sample_top_k(logits, options.top_k)
    return sampling_module.sample_top_p(logits, options.top_p) if options.top_p < 1 else logits


def scheduled_sampler(seed: tf.Tensor, captions: tf.Tensor, rate: tf.Tensor | float) -> Sampler:
    """Follows `captions` to their ends, but puts a sampled word in place of each with probability `rate`."""
    flat = tf.pad(tf.reshape(captions, [-1, tf.shape(captions)[2]]), [[0, 0], [0, 1]])

    def choose(current: SamplerState) -> Choice:
        word_seed, coin_seed = tf.unstack(tf.random.split(seed))
        size = current.logits.shape[1]
        written = tf.gather(flat[:, current.step], current.rows.slots)
        sampled = draw(current.logits + tf.one_hot(END, size, NEVER), 1, word_seed, current.step)[:, 0]
        coins = tf.random.stateless_uniform(tf.shape(written), tf.random.fold_in(coin_seed, current.step))
        words = tf.where(coins < rate, sampled, known(written, size))
        return Choice(tf.where((written == END) | (written == PAD), END, words))

    return choose
