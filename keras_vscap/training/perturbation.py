"""State perturbation: VS-LSTM's way of sampling for self-critical training."""

import tensorflow as tf

from keras_vscap.decoding.contract import Context, Decoder, decode_step
from keras_vscap.decoding.sampling import Choice, Sampler, SamplerState, draw
from keras_vscap.metrics.rewards import RewardFn
from keras_vscap.text import END

DRAWS = 4  # the candidate, and the words that may take its place
DISTANCE_SCALE = 2.0  # makes γ from 0.1 to 0.9 run from frequent swaps to rare ones


def perturbing_sampler(
    decoder: Decoder, context: Context, reward_fn: RewardFn, gamma: float, seed: tf.Tensor
) -> Sampler:
    """Draws a candidate w' and a few more words, and emits argmin_w r(w) + γ ‖h(w) − h(w')‖."""

    def choose(current: SamplerState) -> Choice:
        drawn = draw(current.logits, DRAWS, seed, current.step)
        return perturb(decoder, context, reward_fn, gamma, current, drawn)

    return choose


def perturb(
    decoder: Decoder, context: Context, reward_fn: RewardFn, gamma: float, current: SamplerState, drawn: tf.Tensor
) -> Choice:
    """Chooses among `drawn` [rows, draws], whose first column is the candidate."""
    candidate = drawn[:, :1]
    # The end token is never fed, so it has no state to compare: it is neither swapped in nor out.
    words = tf.where((drawn == END) | (candidate == END), candidate, drawn)

    rewards = _prefix_rewards(reward_fn, context, current, words)
    lowest, highest = tf.reduce_min(rewards, 1, keepdims=True), tf.reduce_max(rewards, 1, keepdims=True)
    gains = tf.math.divide_no_nan(rewards - lowest, highest - lowest)  # 0..1, wherever in the caption

    hidden = _first_cell_states(decoder, context, current, words)
    distances = tf.math.divide_no_nan(tf.norm(hidden - hidden[:, :1], axis=2), tf.norm(hidden[:, :1], axis=2))

    best = tf.argmin(gains + gamma * DISTANCE_SCALE * distances, axis=1)
    chosen = tf.gather(words, best, batch_dims=1)
    return Choice(chosen, drawn=candidate[:, 0])


def _prefix_rewards(reward_fn: RewardFn, context: Context, current: SamplerState, words: tf.Tensor) -> tf.Tensor:
    """The reward of each row's prefix with each word after it: [rows, draws]."""
    draws, slots = words.shape[1], current.rows.slots
    prefixes = tf.repeat(tf.gather(current.tokens[:, None, : current.step], slots), draws, axis=1)
    extended = tf.concat([prefixes, words[..., None]], axis=2)
    by_slot = tf.scatter_nd(slots[:, None], extended, [tf.shape(current.tokens)[0], draws, current.step + 1])
    rewards = reward_fn(tf.reshape(by_slot, [context.images, -1, current.step + 1]))
    return tf.gather(tf.reshape(rewards, [-1, draws]), slots)


def _first_cell_states(decoder: Decoder, context: Context, current: SamplerState, words: tf.Tensor) -> tf.Tensor:
    """The first cell's output after it is fed each word: [rows, draws, size]."""
    outputs = [
        decode_step(decoder, context, current.rows, column, current.styles, current.states[:1])[0]
        for column in tf.unstack(words, axis=1)
    ]
    return tf.cast(tf.stack(outputs, axis=1), tf.float32)
