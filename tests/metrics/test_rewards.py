from collections import Counter, defaultdict

import numpy as np
import pytest
import tensorflow as tf
from pycocoevalcap.bleu.bleu import Bleu as ReferenceBleu
from pycocoevalcap.cider.cider import Cider as ReferenceCider

from keras_vscap.metrics import Scorer
from keras_vscap.metrics.rewards import Bleu, CiderD, Grounded, Mix, Unstocked
from keras_vscap.text.scored_words import tokenize
from tfrecords_tools.errors import InputError

END = 2
ANY_SHAPE = tf.TensorSpec([None, None, None], tf.int32)


def padded(images):
    batch = np.zeros((len(images), max(map(len, images)), max(len(c) for cs in images for c in cs)), np.int32)
    for image, captions in enumerate(images):
        for row, caption in enumerate(captions):
            batch[image, row, : len(caption)] = caption
    return batch


def random_case(seed):
    """Few words, so that n-grams repeat; huge ids; absent references; unfinished and empty candidates."""
    rng = np.random.default_rng(seed)

    def caption(words):
        return [*rng.choice(words, rng.integers(0, 10)), END]

    rare = [2**31 - 1, 2**31 - 2]
    references = [[caption([4, 5, 6, 7, *rare]) for _ in range(rng.integers(1, 5))] for _ in range(20)]
    candidates = [[caption([4, 5, 6, 7, 8])[: rng.integers(0, 15)] for _ in range(3)] for _ in references]
    return padded(references), padded(candidates)


def texts(captions):
    return [" ".join(str(word) for word in caption if word) for caption in captions]


def in_graph(reward, references, candidates):
    score = tf.function(lambda r, c: reward.against(r)(c), input_signature=[ANY_SHAPE] * 2)
    return score(references, candidates).numpy()


def assert_as_pycocoevalcap(references, candidates):
    cider = CiderD(tf.data.Dataset.from_tensor_slices(references).batch(7))
    rewards = [cider, Bleu(1), Bleu(2), Bleu(3), Bleu()]
    ours = np.array([in_graph(reward, references, candidates) for reward in rewards])
    theirs = {image: list(filter(None, texts(captions))) for image, captions in enumerate(references)}
    for sample in range(candidates.shape[1]):
        results = {image: [text] for image, text in enumerate(texts(candidates[:, sample]))}
        expected = [ReferenceCider().compute_score(theirs, results)[1]]
        expected += ReferenceBleu().compute_score(theirs, results, verbose=0)[1]
        np.testing.assert_allclose(ours[..., sample], expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("seed", range(2))
def test_random_cases_equal_pycocoevalcap(seed):
    assert_as_pycocoevalcap(*random_case(seed))


def test_flickr8k_equals_pycocoevalcap(flickr8k):
    images = [[tokenize(text) for text in captions] for captions in list(flickr8k.values())[:400]]
    counts = Counter(word for captions in images for words in captions for word in words)
    ids = defaultdict(lambda: 2**30 + len(ids), {w: i for i, (w, _) in enumerate(counts.most_common(500), 4)})
    batch = padded([[[*(ids[word] for word in words), END] for words in captions] for captions in images])
    assert_as_pycocoevalcap(batch[:, 1:], np.where(batch[:, :1] < 2**30, batch[:, :1], 4))


def test_rewards_agree_with_reports():
    references, candidates = random_case(2)
    scorer = Scorer({f"{i:02}": list(filter(None, texts(captions))) for i, captions in enumerate(references)})
    report = scorer.score({f"{i:02}": text for i, text in enumerate(texts(candidates[:, 0]))})
    for name, reward in {"CIDEr": CiderD([references]), "BLEU-4": Bleu()}.items():
        expected = [scores[name] / 100 for scores in report.per_image().values()]
        np.testing.assert_allclose(reward.against(references)(candidates)[:, 0], expected, atol=1e-5)


def test_frequencies_come_from_training_and_not_from_the_batch():
    references, candidates = random_case(3)
    cider = CiderD([references])
    alone = cider.against(references[:1])(candidates[:1])
    assert np.any(alone)
    np.testing.assert_allclose(alone, cider.against(references)(candidates)[:1], atol=1e-6)


def test_the_end_token_counts():
    references = padded([[[4, 5, 6, END]], [[7, 8, END]]])
    finished, unfinished = CiderD([references]).against(references[:1])(padded([[[4, 5, 6, END], [4, 5, 6]]]))[0]
    assert float(finished) == pytest.approx(10)
    assert unfinished < 8


def test_a_mix_scores_growing_prefixes_inside_a_loop():
    references, candidates = random_case(4)
    cider, bleu = CiderD([references]), Bleu(2)

    @tf.function(input_signature=[ANY_SHAPE] * 2)
    def total_over_prefixes(references, candidates):
        reward_fn = Mix([(1, cider), (0.5, bleu)]).against(references)
        total = tf.zeros(tf.shape(candidates)[:2])
        for length in tf.range(5):
            total += reward_fn(candidates[:, :, :length])
        return total

    prefixes = [candidates * (np.arange(candidates.shape[2]) < length) for length in range(5)]
    expected = sum(cider.against(references)(p) + 0.5 * bleu.against(references)(p) for p in prefixes)
    np.testing.assert_allclose(total_over_prefixes(references, candidates), expected, atol=1e-5)


def test_an_image_without_references_earns_nothing():
    references, candidates = random_case(5)
    reward = Mix([(1, CiderD([references])), (1, Bleu())])
    assert not np.any(reward.against(np.zeros_like(references))(candidates))


def test_invented_objects_and_unearned_stock_phrases_cost_one_each():
    ids = {word: number for number, word in enumerate("a dog cat on top of bed close up".split(), 4)}  # noqa: SIM905

    def encoded(images):
        return padded([[[ids[word] for word in caption.split()] for caption in image] for image in images])

    references = encoded([["a dog on top of a bed"] * 5, ["a cat"] * 5])
    candidates = encoded([["a close up of a cat on top of a bed", "a dog"]] * 2)
    assert Grounded(ids).against(tf.constant(references))(tf.constant(candidates)).numpy().tolist() == [
        [-1, 0],
        [-1, -1],
    ]
    assert Unstocked(ids).against(tf.constant(references))(tf.constant(candidates)).numpy().tolist() == [
        [-1, 0],
        [-2, 0],
    ]


def test_useless_rewards_are_refused():
    references, _ = random_case(6)
    with pytest.raises(InputError, match="different captions"):
        CiderD([references[:1]] * 3)
    for make in (lambda: CiderD([references[:1]]), lambda: CiderD([]), lambda: Bleu(5), lambda: Mix([])):
        with pytest.raises(InputError):
            make()
