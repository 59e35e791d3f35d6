import keras
import numpy as np
import tensorflow as tf

from keras_vscap import SelfCritical
from keras_vscap.decoding.forcing import teacher_force
from keras_vscap.metrics.rewards import Bleu, Mix
from keras_vscap.text import FIRST_WORD
from keras_vscap.training.grounding import grounding_losses
from tests.toys import NO_DROPOUT, toy_batch, toy_model


def forced_on(model, batch):
    return teacher_force(model, model.context(batch), batch["captions"], tf.zeros_like(batch["captions"][..., 0]))


def test_the_loss_follows_its_equation():
    model = toy_model()
    batch = toy_batch(model.schema, images=4)  # the last has only the whole photo
    boxes = np.random.default_rng(0).uniform(size=(4, 4, 4)).astype(np.float32)
    forced = forced_on(model, batch)
    chances, expected = model.detector(batch["regions"], batch["mask"]).numpy(), []
    for (image, *_), token, attention in zip(
        forced.places.numpy(), forced.targets.numpy(), forced.notes["attention"].numpy(), strict=True
    ):
        regions = np.flatnonzero(batch["mask"][image])[1:]
        if token < FIRST_WORD or not len(regions):
            expected.append(0)
            continue
        centres = boxes[image, regions].reshape(-1, 2, 2).mean(axis=1)
        wanted = chances[image, regions, token - FIRST_WORD] * np.exp(-10 * ((centres - 0.5) ** 2).sum(axis=1))
        expected.append(-wanted / wanted.sum() @ np.log(attention[regions] / attention[regions].sum()))
    np.testing.assert_allclose(grounding_losses(model, batch | {"boxes": boxes}, forced), expected, atol=1e-4)


def test_a_sentence_has_nothing_to_look_at():
    model = toy_model()
    batch = toy_batch(model.schema, regions=1) | {"boxes": tf.zeros([3, 1, 4])}
    assert not grounding_losses(model, batch, forced_on(model, batch)).numpy().any()


def test_scst_lowers_it_with_no_reward_at_all():
    model = toy_model(grounding_weight=1.0, **NO_DROPOUT)
    model.detector.evidence.kernel.assign(30 * model.detector.evidence.kernel)  # so that it prefers some regions
    batch = toy_batch(model.schema)
    before = tf.reduce_mean(grounding_losses(model, batch, forced_on(model, batch)))
    model.compile(keras.optimizers.Adam(0.02), SelfCritical(Mix([(0.0, Bleu())])))
    model.fit(tf.data.Dataset.from_tensors(batch).repeat(30), verbose=0, shuffle=False)
    assert tf.reduce_mean(grounding_losses(model, batch, forced_on(model, batch))) < before - 0.01
