import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_vscap import CiderD, SelfCritical
from keras_vscap.decoding.forcing import teacher_force
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.decoding.rules import never_emitted
from keras_vscap.decoding.sampling import Choice, draw, roll_out
from keras_vscap.text import END, FIRST_WORD, START
from keras_vscap.training.objectives import StepInfo, cross_entropy
from keras_vscap.training.perturbation import DISTANCE_SCALE, DRAWS, perturbing_sampler
from keras_vscap.training.self_critical import draw_chances, drawn_by_references
from tests.toys import affine, lstm, softmax, toy_batch, toy_model

SEED = tf.constant([3, 4])


@pytest.fixture(scope="module")
def model():
    return toy_model()


@pytest.fixture(scope="module")
def batch(model):
    return toy_batch(model.schema, images=4, captions=3)


@pytest.fixture(scope="module")
def cider(batch):
    return CiderD([batch["captions"]])


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
def test_cross_entropy_equals_keras_in_value_and_gradient(smoothing):
    logits, targets = tf.random.stateless_normal([5, 7], SEED, stddev=3), tf.constant([0, 6, 2, 2, 3])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(logits)
        ours = cross_entropy(logits, targets, smoothing) * [1, 2, 3, 4, -5]
        theirs = keras.losses.categorical_crossentropy(tf.one_hot(targets, 7), logits, True, smoothing) * [
            1,
            2,
            3,
            4,
            -5,
        ]
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    np.testing.assert_allclose(tape.gradient(ours, logits), tape.gradient(theirs, logits), atol=1e-5)


@pytest.mark.parametrize("baseline", ["mean", "greedy"])
@pytest.mark.parametrize("temperature", [1.0, SelfCritical.temperature])
def test_the_self_critical_loss_follows_its_equation(model, batch, cider, baseline, temperature):
    model.to_words.bias.assign([-50, -50, 0, -50] + [0] * 6)  # so that ruling these out changes no probability
    logs = SelfCritical(cider, samples=3, baseline=baseline, temperature=temperature)(
        model, batch, StepInfo(False, 0, SEED)
    )

    reward_fn = cider.against(batch["captions"])
    samples = model.search(batch, DecodingOptions(sample=True, n_best=3, temperature=temperature), SEED)["tokens"]
    rewards = reward_fn(samples).numpy()
    if baseline == "mean":
        baselines = np.stack([np.delete(rewards, sample, 1).mean(1) for sample in range(3)], axis=1)
    else:
        baselines = reward_fn(model.search(batch, DecodingOptions(beam=1))["tokens"]).numpy()
    forced = teacher_force(model, model.context(batch), samples, tf.zeros([4, 3], tf.int32))
    chances = softmax(forced.unpack(forced.logits, samples).numpy().astype(float) / temperature)
    log_chances = np.log(np.take_along_axis(chances, samples.numpy()[..., None], -1))[..., 0] * (samples.numpy() > 0)
    expected = -((rewards - baselines) * log_chances.sum(axis=2)).sum()
    assert float(logs["loss"].total) == pytest.approx(expected, abs=1e-4)
    assert float(logs["reward"].value) == pytest.approx(rewards.mean())
    assert logs["loss"].count == np.count_nonzero(samples)  # the end token counts, and nothing after it


def test_state_perturbation_equals_a_slow_numpy_version(model, batch, cider):
    context, reward_fn, gamma, swaps = model.context(batch), cider.against(batch["captions"]), 0.2, []
    mean = model.encode_regions(batch)[1].numpy()
    visual, choose = model.cells[0], perturbing_sampler(model, context, reward_fn, gamma, SEED)

    def state_after(image, words):
        hidden = np.tanh(affine(model.to_first_states[0], mean[image]))
        carry = np.zeros_like(hidden)
        for embedding in model.embedding_gain * model.embedding.embeddings.numpy()[[START, *words]]:
            gates = affine(visual.from_word, embedding) + affine(visual.from_mean, mean[image])
            hidden, carry = lstm(gates + affine(visual.lstm.recurrent, hidden), carry)
        return hidden

    def reward(image, words):
        return float(reward_fn(tf.constant([[[*words, 0]]] * 4))[image, 0])

    def expected_word(image, prefix, drawn):
        words = [word for word in drawn if word != END]
        if drawn[0] == END:
            return END
        gains = np.array([reward(image, [*prefix, word]) - reward(image, prefix) for word in words])
        states = np.array([state_after(image, [*prefix, word]) for word in words])
        distances = np.linalg.norm(states - states[0], axis=1) / np.linalg.norm(states[0])
        return words[np.argmin((gains - gains.min()) / (np.ptp(gains) or 1) + gamma * DISTANCE_SCALE * distances)]

    def checked(current):
        choice, drawn = choose(current), draw(current.logits, DRAWS, SEED, current.step).numpy()
        for row, slot in enumerate(current.rows.slots.numpy()):
            prefix = current.tokens[slot, : current.step].numpy().tolist()
            assert choice.words[row] == expected_word(slot // 2, prefix, drawn[row].tolist())
            swaps.append(choice.words[row] != drawn[row, 0])
        return choice

    tokens, drawn = roll_out(model, context, tf.zeros([4, 2], tf.int32), checked)
    assert np.sum(tokens != drawn) == np.sum(swaps) > 0


@pytest.mark.parametrize("swapped", ["trained", "skipped", "fed"])
def test_a_swapped_word_learns_what_its_setting_says(model, batch, cider, swapped):
    objective = SelfCritical(cider, samples=4, gamma=0.1, temperature=1, swapped=swapped)
    loss = objective(model, batch, StepInfo(False, 0, SEED))["loss"].total

    context, reward_fn, styles = model.context(batch), cider.against(batch["captions"]), tf.zeros([4, 4], tf.int32)
    fed, drawn = roll_out(model, context, styles, perturbing_sampler(model, context, reward_fn, 0.1, SEED))
    scored = drawn if swapped == "fed" else fed
    rewards = reward_fn(scored).numpy()[..., None]
    advantages = rewards - (rewards.sum(axis=1, keepdims=True) - rewards) / 3
    if_swapped = 0 if swapped == "skipped" else advantages
    forced = teacher_force(model, context, fed, styles)
    chances = softmax(forced.unpack(forced.logits, fed).numpy() + never_emitted(10))
    nll = -np.log(np.take_along_axis(chances, scored.numpy()[..., None], -1)[..., 0] + (fed.numpy() == 0))
    assert np.any(fed != drawn)
    assert float(loss) == pytest.approx((np.where(fed != drawn, if_swapped, advantages) * nll).sum(), abs=1e-3)


def test_swaps_grow_rarer_with_gamma_until_sampling_is_plain(model, batch, cider):
    context, reward_fn, styles = model.context(batch), cider.against(batch["captions"]), tf.zeros([4, 20], tf.int32)
    rollouts = [
        roll_out(model, context, styles, perturbing_sampler(model, context, reward_fn, gamma, SEED))
        for gamma in (0.1, 0.9, 1e6)
    ]
    swaps = [np.sum(tokens != drawn) for tokens, drawn in rollouts]
    assert swaps[0] > swaps[1] > swaps[2] == 0

    def first_draw(current):
        return Choice(draw(current.logits, DRAWS, SEED, current.step)[:, 0])

    np.testing.assert_array_equal(rollouts[2].tokens, roll_out(model, context, styles, first_draw).tokens)


def test_fit_raises_a_reward_of_the_users_own():
    class LikesOneWord:
        def against(self, references):
            return lambda captions: tf.reduce_mean(tf.cast(captions == FIRST_WORD + 2, tf.float32), axis=2)

    model = toy_model()
    model.compile(keras.optimizers.Adam(0.03), SelfCritical(LikesOneWord(), xe_weight=0.001))
    batches = tf.data.Dataset.from_tensors(toy_batch(model.schema)).repeat(20)
    history = model.fit(batches, epochs=3, verbose=0, shuffle=False).history
    assert list(history) == sorted(["loss", "reward", "baseline", "entropy", "bad_endings"])
    assert history["reward"][-1] > max(0.8, history["reward"][0])


def test_photos_are_drawn_as_often_as_they_have_references():
    counts = [1, 1, 2, 5, 9]
    captions = FIRST_WORD * tf.sequence_mask(counts, dtype=tf.int32)[..., None]
    batches = tf.data.Dataset.from_tensors({"image": tf.range(5), "captions": captions}).repeat(1000)
    drawn = np.concatenate([b["image"] for b in drawn_by_references(batches, draw_chances(counts), 50, seed=1)])
    np.testing.assert_allclose(np.bincount(drawn) / 1000, [0.2, 0.2, 0.4, 1, 1], atol=0.04)
