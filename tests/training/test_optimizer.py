"""Clipping, loss scaling and mixed precision."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_vscap import CiderD, CrossEntropy, SelfCritical
from keras_vscap.training.optimizer import FIRST_LOSS_SCALE, FusedAdam, WarmUpAndDecay
from tests.toys import NO_DROPOUT, toy_batch, toy_model

GRADIENTS = np.random.default_rng(0).normal(size=(8, 3)).astype("f") * np.float32([[0.1], [30], [1], [1e-3]] * 2)


def after(optimizer, gradients):
    weight = keras.Variable([1.0, -2.0, 3.0])
    for gradient in gradients:
        optimizer.apply([optimizer.scale_loss(tf.constant(gradient))], [weight])
    return weight.numpy()


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("settings", [{}, {"global_clipnorm": 1, "epsilon": 1e-3}, {"weight_decay": 0.1}])
def test_fused_adam_equals_keras_adam(settings, scaled):
    ours = after(FusedAdam(0.1, dynamic_loss_scale=scaled, **settings), GRADIENTS)
    np.testing.assert_allclose(ours, after(keras.optimizers.Adam(0.1, **settings), GRADIENTS), atol=5e-5)


@pytest.mark.parametrize("sound_steps", [0, 3])
def test_an_overflow_changes_nothing_but_the_loss_scale(sound_steps):
    plain, overflowing = (FusedAdam(0.1, global_clipnorm=1, dynamic_loss_scale=True) for _ in range(2))
    sound, faults = list(GRADIENTS[:sound_steps]), np.float32([[np.inf, 0, 1], [np.nan, 0, 1]])
    np.testing.assert_array_equal(after(plain, sound), after(overflowing, [*sound, *faults]))
    assert overflowing.loss_scale.numpy() == plain.loss_scale.numpy() / 4
    assert (plain.loss_scale.numpy() > FIRST_LOSS_SCALE) == bool(sound_steps)
    assert all(np.isfinite(variable.numpy()).all() for variable in overflowing.variables)


def test_the_schedule_is_keras_cosine_decay_after_its_warm_up():
    ours, theirs = WarmUpAndDecay(2.0, 100), keras.optimizers.schedules.CosineDecay(2.0, 95)
    np.testing.assert_allclose([ours(step) for step in range(5)], [0.4, 0.8, 1.2, 1.6, 2.0])
    np.testing.assert_allclose([ours(5 + n) for n in (0, 40, 99)], [theirs(n) for n in (0, 40, 99)], atol=1e-6)


def one_step(policy, objective_of, **options):
    """The model, and how one step changes its weights. So large an epsilon makes that follow the gradient."""
    model = toy_model(dtype=policy, tied_embedding=True, **NO_DROPOUT)
    batch, before = toy_batch(model.schema, images=4), np.concatenate([w.numpy().ravel() for w in model.weights])
    optimizer = FusedAdam(1.0, epsilon=1.0, global_clipnorm=1, dynamic_loss_scale=policy == "mixed_float16")
    model.compile(optimizer, objective_of(batch), **options)
    optimizer.loss_scale.assign(2.0**10)
    model.fit(tf.data.Dataset.from_tensors(batch), verbose=0, shuffle=False)
    assert model.optimizer is optimizer
    return np.concatenate([w.numpy().ravel() for w in model.weights]) - before


@pytest.mark.parametrize(
    "objective_of",
    [lambda _: CrossEntropy(), lambda batch: SelfCritical(CiderD([batch["captions"]]), gamma=0.5)],
    ids=["xe", "scst"],
)
def test_mixed_precision_gives_about_the_same_step(objective_of):
    full = one_step("float32", objective_of, run_eagerly=True)
    for policy in ("mixed_bfloat16", "mixed_float16"):
        mixed = one_step(policy, objective_of, run_eagerly=True)
        assert np.linalg.norm(mixed - full) < 0.1 * np.linalg.norm(full), policy


def test_a_stock_optimizer_gets_keras_loss_scaling():
    model = toy_model(dtype="mixed_float16")
    model.compile(keras.optimizers.SGD(0.05), run_eagerly=True)
    batches = tf.data.Dataset.from_tensors(toy_batch(model.schema))
    before = model.evaluate(batches, verbose=0)
    model.fit(batches.repeat(4), verbose=0, shuffle=False)
    assert model.evaluate(batches, verbose=0) < before


def test_a_step_has_no_branch_for_the_host_to_decide():
    model = toy_model(dtype="mixed_float16")
    model.compile(FusedAdam(WarmUpAndDecay(0.1, 100), global_clipnorm=1, dynamic_loss_scale=True))
    model.optimizer.build(model.trainable_weights)
    batch = toy_batch(model.schema) | {"fingerprints": tf.constant([[model.schema.fingerprint]])}
    graph = tf.function(model.train_step).get_concrete_function(batch).graph.as_graph_def()
    ops = {node.op for nodes in (graph.node, *(f.node_def for f in graph.library.function)) for node in nodes}
    assert "ResourceApplyAdam" in ops and not ops & {"If", "StatelessIf", "Case", "EagerPyFunc", "PyFunc"}
