"""Training steps through `model.fit` and the real input pipeline, and decoding, at COCO's shape."""

import time

import keras
import numpy as np
import tensorflow as tf

from keras_vscap import VSLSTM, CiderD, SelfCritical, load_model
from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.export.plan import Plan
from keras_vscap.export.tflite import write_tflite
from keras_vscap.training.optimizer import FusedAdam
from keras_vscap.workflows.train_config import PAPERS_PARTS
from scripts.benchmarks.generated import generated_captions, generated_dataset
from scripts.benchmarks.timing import Row, median_ms

PEER_SIZES = {"hidden_size": 512, "embedding_size": 512, "region_size": 512, "attention_size": 512} | PAPERS_PARTS
BEAM = DecodingOptions(beam=3, max_length=15)  # 16 steps with the end token, like the peer's
STEP_GFLOP, PRODUCT_GFLOP = 200, 2 * 2048**3 / 1e9  # the arithmetic that 50 images need, and the large product


def at_the_peers_size(arguments):
    square = tf.random.normal([2048, 2048])
    product = median_ms(lambda: square @ square, 10)
    yield Row("2048³ float32 product", product)
    yield Row("The floor of an XE step, 50 images", product * STEP_GFLOP / PRODUCT_GFLOP)
    yield from times(arguments.scratch, PEER_SIZES)


def at_the_default_size(arguments):
    return (row._replace(note=f"{row.note}, default size") for row in times(arguments.scratch, {}))


def times(folder, sizes):
    """The model is untrained, so samples and beams run to the length limit, as the peer's do."""
    data = generated_dataset(folder / "generated", generated_captions(1000))
    model, cider = VSLSTM(data.schema, **sizes), CiderD(data.reference_ids())
    yield Row("XE step, 50 images", step_ms(model, data.batches("train", 50), steps=6))
    yield Row("XE step, 10 images", step_ms(model, data.batches("train", 10)))
    self_critical = SelfCritical(cider, samples=5)
    yield Row("SCST step, 10 images × 5 samples", step_ms(model, data.batches("train", 10), self_critical))

    batch, reward = next(iter(data.batches("train", 50))), tf.function(lambda ours, theirs: cider.against(theirs)(ours))
    candidates = tf.concat([tf.roll(batch["captions"], 1, 0), batch["captions"][:, :1]], axis=1)
    yield Row("CIDEr-D reward, 300 captions", median_ms(lambda: reward(candidates, batch["captions"]), 20))

    one = {name: batch[name][:1].numpy() for name in ("regions", "mask")}
    yield Row("Beam 3, 50 images", median_ms(lambda: model.decode(batch, BEAM), 5))
    yield Row("Beam 3, 1 image", median_ms(lambda: model.decode(one, BEAM), 10))
    # Not through `export`, whose check an untrained model cannot pass: its words are all equally likely.
    write_tflite(
        Plan(model, None, {"beam": BEAM.beam, "max_length": BEAM.max_length}, "int8"), folder / "decoder.tflite"
    )
    exported = load_model(folder / "decoder.tflite")
    yield Row("Beam 3, 1 image", median_ms(lambda: exported.run(**one), 20), note=", int8 TFLite")


def step_ms(model, batches, objective=None, steps=10):
    """The median time from the end of one step to the end of the next."""
    stamps = []
    clock = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: stamps.append(time.perf_counter()))
    model.compile(FusedAdam(1e-6, global_clipnorm=1.0), objective)
    model.fit(batches.take(steps + 2), callbacks=[clock], shuffle=False, verbose=0)
    return 1000 * float(np.median(np.diff(stamps[1:])))
