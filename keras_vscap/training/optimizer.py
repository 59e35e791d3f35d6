"""The optimizer and schedules that `vscap train` uses. Stock Keras ones work too."""

from collections.abc import Callable

import keras
import tensorflow as tf

WARM_UP_SHARE = 0.05


@keras.saving.register_keras_serializable("keras_vscap")
class FusedAdam(keras.optimizers.Adam):
    """Adam as one op for each variable, where Keras's takes about ten passes over it."""

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor) -> None:
        if self.amsgrad:
            return super().update_step(gradient, variable, learning_rate)
        index, step = self._get_variable_index(variable), tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].value.handle,
            v=self._velocities[index].value.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=tf.convert_to_tensor(gradient),
        )
        return None


def warm_up_and_decay(peak: float, steps: int) -> keras.optimizers.schedules.LearningRateSchedule:
    """Rises for a twentieth of the run, then falls along a cosine to zero."""
    warm_up = max(1, round(WARM_UP_SHARE * steps))
    return keras.optimizers.schedules.CosineDecay(
        peak / warm_up, max(1, steps - warm_up), warmup_target=peak, warmup_steps=warm_up
    )


def staircase(rise: float, every: int, limit: float) -> Callable[[tf.Tensor], tf.Tensor]:
    """Starts at zero and goes up by `rise` every so many steps: the paper's scheduled sampling."""
    return lambda step: tf.minimum(rise * tf.cast(step // every, tf.float32), limit)
