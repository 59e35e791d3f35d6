"""The optimizer and schedules that `vscap train` uses. Stock Keras ones work too."""

from collections.abc import Callable

import keras
import tensorflow as tf

from tfrecords_tools.errors import InputError

WARM_UP_SHARE = 0.05
FIRST_LOSS_SCALE, DOUBLING_STEPS = 2.0**15, 2000


@keras.saving.register_keras_serializable("keras_vscap")
class FusedAdam(keras.optimizers.Adam):
    """Adam as one op for each variable, where Keras's takes about ten passes over it.

    `global_clipnorm` applies to the sum over replicas, and costs one reading of the gradients.

    Args:
        *arguments: As in `keras.optimizers.Adam`.
        dynamic_loss_scale: For float16. A step that overflows is skipped on all replicas, without a branch.
        **kwargs: As in `keras.optimizers.Adam`, but for `amsgrad`.

    Example:
        ```python
        model.compile(FusedAdam(2e-3, global_clipnorm=1.0))
        ```
    """

    def __init__(self, *arguments: object, dynamic_loss_scale: bool = False, **kwargs: object) -> None:
        super().__init__(*arguments, **kwargs)
        if self.amsgrad:
            raise InputError("FusedAdam has no amsgrad. Use keras.optimizers.Adam.")
        if dynamic_loss_scale and (self.clipnorm or self.clipvalue or self.gradient_accumulation_steps):
            raise InputError("dynamic_loss_scale goes with no clipping but global_clipnorm, and no accumulation.")
        has_branch = self.gradient_accumulation_steps or (self.use_ema and self.ema_overwrite_frequency)
        if has_branch and tf.distribute.get_strategy().num_replicas_in_sync > 1:  # replicas cannot meet in a branch
            raise InputError("gradient_accumulation_steps and ema_overwrite_frequency work on one device only.")
        self.dynamic_loss_scale = dynamic_loss_scale
        self.loss_scale = self.add_variable((), keras.initializers.Constant(FIRST_LOSS_SCALE), name="loss_scale")
        self._moment_units = self.add_variable((2,), name="moment_units")

    def get_config(self) -> dict[str, object]:
        return super().get_config() | {"dynamic_loss_scale": self.dynamic_loss_scale}

    def scale_loss(self, loss: tf.Tensor) -> tf.Tensor:
        return super().scale_loss(loss * self.loss_scale if self.dynamic_loss_scale else loss)

    def _clip_gradients(self, gradients: list[tf.Tensor]) -> list[tf.Tensor]:
        return gradients if self.global_clipnorm else super()._clip_gradients(gradients)

    def _backend_update_step(
        self, gradients: list[tf.Tensor], variables: list[keras.Variable], rate: tf.Tensor
    ) -> None:
        """Every replica gets the same sums, so each updates its own copies."""
        gradients, factor = self._sums_and_factor(list(map(tf.convert_to_tensor, gradients)))
        # Adam should see factor × gradient. Rather than multiply every gradient, each moment is stored in a unit of
        # its own, the moving average of the factor or of its square, and the op is given decays that make up for it.
        decays, is_taken = tf.constant([self.beta_1, self.beta_2]), tf.sign(factor)
        news = (1 - decays) * tf.stack([factor, tf.square(factor)])
        units = tf.where(factor == 0, 1.0, decays) * self._moment_units + news
        self._moment_units.assign(units)
        beta_1, beta_2 = tf.unstack(1 - tf.math.divide_no_nan(news, units))
        first_unit, second_unit = tf.unstack(tf.where(units == 0, 1.0, units))
        beta_1_power, beta_2_power = tf.unstack(decays ** tf.cast(self.iterations + 1, tf.float32))
        shared = {
            "beta1": beta_1,
            "beta2": beta_2,
            "beta1_power": beta_1_power,
            "beta2_power": beta_2_power,
            "lr": is_taken * tf.cast(rate, tf.float32) * first_unit * tf.math.rsqrt(second_unit),
            "epsilon": self.epsilon * tf.math.rsqrt(second_unit),
        }
        for gradient, variable in zip(gradients, variables, strict=True):
            index = self._get_variable_index(variable)
            m, v = self._momentums[index].handle, self._velocities[index].handle
            tf.raw_ops.ResourceApplyAdam(var=variable.handle, m=m, v=v, grad=gradient, **shared)

    def _sums_and_factor(self, gradients: list[tf.Tensor]) -> tuple[list[tf.Tensor], tf.Tensor]:
        """The factor undoes the loss scale and clips. It is 0 for a step to skip."""
        replicas = tf.distribute.get_replica_context()
        if replicas.num_replicas_in_sync > 1:
            gradients = replicas.all_reduce("sum", gradients)
        factor = 1 / self.loss_scale.value if self.dynamic_loss_scale else tf.ones([])
        if not self.global_clipnorm and not self.dynamic_loss_scale:
            return gradients, factor
        norm = tf.sqrt(2 * tf.add_n([tf.nn.l2_loss(gradient) for gradient in gradients]))
        if self.global_clipnorm:
            factor = tf.minimum(factor, self.global_clipnorm / norm)
        if not self.dynamic_loss_scale:
            return gradients, factor
        is_finite = tf.math.is_finite(norm)
        self.loss_scale.assign(self.loss_scale * tf.where(is_finite, 2 ** (1 / DOUBLING_STEPS), 0.5))
        return [tf.where(is_finite, gradient, 0.0) for gradient in gradients], tf.where(is_finite, factor, 0.0)


def warm_up_and_decay(peak: float, steps: int) -> keras.optimizers.schedules.CosineDecay:
    """Rises to `peak` for a twentieth of the run, then falls along a cosine to zero."""
    warmup_steps = max(1, round(WARM_UP_SHARE * steps))
    return keras.optimizers.schedules.CosineDecay(
        initial_learning_rate=peak / warmup_steps,  # not 0, which would waste a step
        warmup_target=peak,
        warmup_steps=warmup_steps,
        decay_steps=max(1, steps - warmup_steps),
    )


def staircase(rise: float, every: int, limit: float) -> Callable[[tf.Tensor], tf.Tensor]:
    """Starts at zero and goes up by `rise` every so many steps: the paper's scheduled sampling."""
    return lambda step: tf.minimum(rise * tf.cast(step // every, tf.float32), limit)
