"""Clipping, loss scaling and mixed precision."""

from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_vscap import CiderD, CrossEntropy, SelfCritical
from keras_vscap.training.optimizer import FIRST_LOSS_SCALE, FusedAdam, warm_up_and_decay
from tests.toys import NO_DROPOUT, toy_batch, toy_model
from tfrecords_tools.errors import InputError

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


@pytest.mark.parametrize(
    "settings",
    [
        {"gradient_accumulation_steps": 2, "global_clipnorm": 1, "weight_decay": 0.1},
        {"use_ema": True, "ema_momentum": 0.5, "ema_overwrite_frequency": 3},
        {"use_ema": True, "gradient_accumulation_steps": 2, "clipvalue": 0.5},
    ],
)
def test_keras_options_work_in_fit_as_with_keras_adam(settings):
    def fitted(optimizer):
        model = keras.Sequential([keras.Input([3]), keras.layers.Dense(1, kernel_initializer="ones")])
        model.compile(optimizer, "mse", jit_compile=False)
        model.fit(np.tanh(GRADIENTS), np.full(8, 5.0), batch_size=1, shuffle=False, verbose=0)
        return model.get_weights()[0]

    ours, theirs = fitted(FusedAdam(0.1, **settings)), fitted(keras.optimizers.Adam(0.1, **settings))
    np.testing.assert_allclose(ours, theirs, atol=5e-5)


@pytest.mark.parametrize(
    ("settings", "replicas", "cause"),
    [
        ({"amsgrad": True}, 1, "amsgrad"),
        ({"gradient_accumulation_steps": 2, "dynamic_loss_scale": True}, 1, "no accumulation"),
        ({"gradient_accumulation_steps": 2}, 2, "one device"),
        ({"use_ema": True, "ema_overwrite_frequency": 2}, 2, "one device"),
    ],
)
def test_what_cannot_work_is_refused(monkeypatch, settings, replicas, cause):
    monkeypatch.setattr(tf.distribute, "get_strategy", lambda: SimpleNamespace(num_replicas_in_sync=replicas))
    with pytest.raises(InputError, match=cause):
        FusedAdam(**settings)


@pytest.mark.parametrize("sound_steps", [0, 3])
def test_an_overflow_changes_nothing_but_the_loss_scale(sound_steps):
    plain, overflowing = (FusedAdam(0.1, global_clipnorm=1, dynamic_loss_scale=True) for _ in range(2))
    sound, faults = list(GRADIENTS[:sound_steps]), np.float32([[np.inf, 0, 1], [np.nan, 0, 1]])
    np.testing.assert_array_equal(after(plain, sound), after(overflowing, [*sound, *faults]))
    assert overflowing.loss_scale.numpy() == plain.loss_scale.numpy() / 4
    assert (plain.loss_scale.numpy() > FIRST_LOSS_SCALE) == bool(sound_steps)
    assert all(np.isfinite(variable.numpy()).all() for variable in overflowing.variables)


def test_the_schedule_warms_up_and_then_falls_along_a_cosine():
    schedule, steps = warm_up_and_decay(2.0, 100), np.array([0, 40, 95])
    np.testing.assert_allclose([schedule(step) for step in (0, 5)], [0.4, 2.0])
    np.testing.assert_allclose([schedule(5 + step) for step in steps], 1 + np.cos(np.pi * steps / 95), atol=1e-6)
    assert warm_up_and_decay(2.0, 1)(0) == 2


def one_step(policy, objective_of, **options):
    """The model, and how one step changes its weights. So large an epsilon makes that follow the gradient."""
    model = toy_model(dtype=policy, **NO_DROPOUT)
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


def test_clipping_and_loss_scaling_add_no_branch_for_the_host_to_decide():
    model = toy_model(dtype="mixed_float16")
    model.compile(FusedAdam(0.1, global_clipnorm=1, dynamic_loss_scale=True))
    model.optimizer.build(model.trainable_weights)
    batch = toy_batch(model.schema) | {"fingerprints": tf.constant([[model.schema.fingerprint]])}
    graph = tf.function(model.train_step).get_concrete_function(batch).graph.as_graph_def()
    ops = {node.op for nodes in (graph.node, *(f.node_def for f in graph.library.function)) for node in nodes}
    assert "ResourceApplyAdam" in ops and not ops & {"If", "StatelessIf", "Case", "EagerPyFunc", "PyFunc"}
