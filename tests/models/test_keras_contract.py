"""What `keras.Model` documents, for every family."""

import pickle
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_vscap import VSLSTM, CiderD, CrossEntropy, HadamardCaptioner, SelfCritical, load_model
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.metrics.rewards import Bleu, Mix
from keras_vscap.models import FAMILIES
from keras_vscap.training.optimizer import FusedAdam
from tests.toys import NO_DROPOUT, toy_batch, toy_model, toy_schema
from tfrecords_tools.errors import InputError

SCHEMA = toy_schema()
BATCH = toy_batch(SCHEMA, images=4)
BATCHES = tf.data.Dataset.from_tensors(BATCH)
NO_HINTS = CrossEntropy(hint_share=0)  # they are drawn at random, like dropout
QUIET = {"verbose": 0, "shuffle": False}


def steady_model(family=VSLSTM):
    """With no dropout, so that equal weights take equal steps."""
    if family is HadamardCaptioner:
        return family(SCHEMA, hidden_size=8, embedding_size=4, sentences=2, dropout=0, snap=False)
    more = {"product_dropout": 0} if "product_dropout" in family.Settings.field_names() else {}
    return toy_model(family, SCHEMA, **NO_DROPOUT, **more)


def assert_same(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one.numpy(), other.numpy(), atol=1e-5, err_msg=one.path)


@pytest.fixture(params=FAMILIES.values(), ids=FAMILIES)
def model(request):
    return steady_model(request.param)


@pytest.mark.slow
def test_fit_with_callbacks_then_carry_on_from_a_checkpoint(model, tmp_path):
    model.compile(keras.optimizers.Adam(0.01), None if isinstance(model, HadamardCaptioner) else NO_HINTS)
    callbacks = [
        keras.callbacks.BackupAndRestore(tmp_path / "backup"),
        keras.callbacks.ReduceLROnPlateau("loss", factor=0.5, patience=1, min_delta=1e9),
        keras.callbacks.ModelCheckpoint(str(tmp_path / "{epoch}.keras")),
        keras.callbacks.EarlyStopping("loss", min_delta=1e9, patience=2, restore_best_weights=True),
    ]
    losses = model.fit(BATCHES, epochs=5, callbacks=callbacks, **QUIET).history["loss"]
    assert len(losses) == 3 and model.optimizer.learning_rate.numpy() == pytest.approx(0.0025)
    assert_same(model.weights, load_model(tmp_path / "1.keras").weights)

    resumed, third = (keras.saving.load_model(tmp_path / f"{epoch}.keras") for epoch in (2, 3))
    assert resumed.fit(BATCHES, **QUIET).history["loss"] == pytest.approx(losses[2:])
    assert_same(resumed.weights, third.weights)


def test_arrays_weights_and_single_batches(model):
    model.compile("sgd", run_eagerly=True)
    arrays = {name: part.numpy() for name, part in BATCH.items()}
    loss = model.evaluate(arrays, verbose=0)
    assert model.test_on_batch(arrays, return_dict=True) == {"loss": pytest.approx(loss)}
    assert model.evaluate(arrays, sample_weight=np.full(4, 3.0), verbose=0) == pytest.approx(3 * loss)
    halves = [model.test_on_batch(arrays, sample_weight=np.array(w)) for w in ([1.0, 1, 0, 0], [0.0, 0, 1, 1])]
    assert sum(halves) == pytest.approx(loss) and halves[0] != halves[1]

    history = model.fit(arrays, validation_split=0.25, **QUIET).history
    assert history["val_loss"] == pytest.approx([model.test_on_batch({n: part[3:] for n, part in arrays.items()})])
    before = model.get_weights()
    model.train_on_batch(arrays)
    assert not all(map(np.array_equal, before, model.get_weights()))

    np.testing.assert_allclose(model.predict(arrays, batch_size=3, verbose=0), model(BATCH), atol=1e-5)
    features = {name: BATCH[name] for name in ("regions", "mask")}
    captions = [found[0].text for found in model.decode(features, DecodingOptions())]
    assert list(model.predict(features, batch_size=3, verbose=0)) == list(model.predict_on_batch(features)) == captions


def test_copies_summary_and_freezing(model, tmp_path):
    model.compile()
    model.save_weights(tmp_path / "model.weights.h5")
    clone = keras.models.clone_model(model)
    assert clone.get_config() == model.get_config()
    clone.load_weights(tmp_path / "model.weights.h5")
    assert_same(clone.weights, model.weights)
    assert_same(pickle.loads(pickle.dumps(model)).weights, model.weights)

    lines = []
    model.summary(print_fn=lines.append)
    assert f"Total params: {model.count_params():,}" in "".join(lines)
    trained = [weight.path for weight in model.trainable_weights]
    model.trainable = False
    assert not model.trainable_weights
    model.trainable = True
    assert [weight.path for weight in model.trainable_weights] == trained


def test_what_cannot_be_honoured_says_so(model):
    for arguments in ({"loss": "mse"}, {"objective": "mse"}, {"metrics": ["accuracy"]}, {"loss_weights": [1]}):
        with pytest.raises(InputError, match="in place of loss and metrics"):
            model.compile(**arguments)
    with pytest.raises(InputError, match="XLA"):
        model.compile(jit_compile=True)
    model.compile(run_eagerly=True)
    for call, cause in [
        (lambda: model.fit(BATCHES, class_weight={0: 2}), "no classes"),
        (lambda: model.test_on_batch(BATCH, sample_weight=np.ones((4, 2))), "one number for each image"),
        (lambda: model.test_on_batch({name: BATCH[name] for name in ("regions", "mask")}), "captions are missing"),
        (lambda: model.test_on_batch(np.zeros((1, 8, 8, 3)), ["a"]), "imported features"),
        (lambda: model.predict(np.zeros((1, 8, 8, 3)), verbose=0), "imported features"),
        (lambda: model.quantize("int8"), "Quantize an export"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()
    model.layers[-1].activity_regularizer = keras.regularizers.L2()
    with pytest.raises(InputError, match="activity_regularizer"):
        model.test_on_batch(BATCH)


def test_the_hadamard_model_has_its_own_objective():
    with pytest.raises(InputError, match="whole sentence"):
        steady_model(HadamardCaptioner).compile(objective=SelfCritical(Bleu()))


def test_a_regularizer_adds_to_the_loss_and_to_the_step(model):
    weight, rate, strength = model.trainable_weights[-1], 0.1, 0.5
    weight.assign(np.ones(weight.shape))
    plain = model.copy("float32")
    weight.regularizer = keras.regularizers.L2(strength)
    for each in (model, plain):
        each.compile(keras.optimizers.SGD(rate), run_eagerly=True)
    gap = model.train_on_batch(BATCH) - plain.train_on_batch(BATCH)
    assert gap == pytest.approx(strength * np.prod(weight.shape), rel=1e-4)
    np.testing.assert_allclose(plain.trainable_weights[-1] - weight, rate * 2 * strength, atol=1e-5)


@pytest.mark.parametrize("kind", [keras.optimizers.Adam, FusedAdam])
def test_two_accumulated_steps_on_one_batch_are_one_step(kind):
    model, plain = steady_model(), steady_model()
    model.compile(kind(0.01, epsilon=1e-3, gradient_accumulation_steps=2), NO_HINTS, steps_per_execution=2)
    model.fit(BATCHES.repeat(2), **QUIET)
    plain.compile(keras.optimizers.Adam(0.01, epsilon=1e-3), NO_HINTS, run_eagerly=True)
    plain.train_on_batch(BATCH)
    assert_same(model.trainable_weights, plain.trainable_weights)


def test_a_file_keeps_the_objective_its_reward_and_what_is_frozen(tmp_path):
    model, reward = steady_model(), Mix([(1.0, CiderD([BATCH["captions"]])), (0.5, Bleu(2))])
    model.embedding.trainable = False
    model.compile(FusedAdam(0.01), SelfCritical(reward, samples=3, temperature=0.9), run_eagerly=True)
    model.train_on_batch(BATCH)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_same(loaded.optimizer.variables, model.optimizer.variables)
    loaded.seeds.state.assign(model.seeds.state)
    logs = model.train_on_batch(BATCH, return_dict=True)
    assert loaded.train_on_batch(BATCH, return_dict=True) == pytest.approx(logs) and logs["reward"] > 0
    assert_same(loaded.weights, model.weights)


def test_an_objective_with_code_is_left_out_of_the_file_and_asked_for(tmp_path):
    model, path = steady_model(), tmp_path / "model.keras"
    model.compile(objective=CrossEntropy(scheduled_sampling=lambda step: 0.1), run_eagerly=True)
    with pytest.warns(UserWarning, match="parts that are code"):
        model.save(path)
    with pytest.raises(InputError, match=r"compile\(model.optimizer, objective"):
        keras.saving.load_model(path).train_on_batch(BATCH)
    schedule = keras.optimizers.schedules.PolynomialDecay(0.0, 10, 0.25)
    model.compile(objective=CrossEntropy(scheduled_sampling=schedule), run_eagerly=True)
    model.save(path)
    assert keras.saving.load_model(path).get_compile_config() == model.get_compile_config()


@pytest.mark.parametrize(
    "imports", ["import keras, keras_vscap", "import keras_vscap; assert 'tensorflow' not in sys.modules; import keras"]
)
def test_importing_the_package_is_enough_to_load(imports, tmp_path):
    model = steady_model()
    model.compile(FusedAdam(), SelfCritical(Bleu()))
    model.save(tmp_path / "model.keras")
    code = f"import sys; {imports}; model = keras.saving.load_model(sys.argv[1])\n"
    code += "print(type(model).__name__, model.metrics_names[1], 'keras_hub' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model.keras"], text=True)
    assert printed == "VSLSTM reward False\n"
