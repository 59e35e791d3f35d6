"""Runs `vscap` commands in one process, as a worker or alone: python -m tests.training.worker COMMAND [+ COMMAND ...]

With DIE_AT_STEP, it is killed there. With DEVICES, it has that many.
"""

import itertools
import os
import signal
import sys

import tensorflow as tf

from keras_vscap.cli import main
from keras_vscap.decoding.sampling import Choice
from keras_vscap.training import distribution, self_critical


def placeless_sampler(seed, options):
    """A sample's noise depends on its number alone, and not on where in which batch its image is."""

    def choose(current):
        shape, seed = [current.rows.per_image, current.logits.shape[1]], tf.stack([1, current.step])
        noise = -tf.math.log(-tf.math.log(tf.random.stateless_uniform(shape, seed)))
        return Choice(tf.argmax(current.logits + tf.gather(noise, current.rows.slots % shape[0]), 1, tf.int32))

    return choose


def die_in_time(self, batch, logs=None, steps=itertools.count()):  # noqa: B008
    if str(next(steps)) == os.environ.get("DIE_AT_STEP"):
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    self_critical.sampler, distribution.StopWithChief.on_train_batch_begin = placeless_sampler, die_in_time
    if devices := int(os.environ.get("DEVICES", 0)):
        parts = [tf.config.LogicalDeviceConfiguration()] * devices
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
        distribution._usual_strategy = lambda: tf.distribute.MirroredStrategy([f"CPU:{n}" for n in range(devices)])
    for is_break, command in itertools.groupby(sys.argv[1:], "+".__eq__):
        if not is_break and (status := main(list(command))):
            sys.exit(status)
