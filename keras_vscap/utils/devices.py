"""The devices that heavy work runs on."""

import logging
import os
import subprocess
from pathlib import Path

import tensorflow as tf

logger = logging.getLogger(__name__)


def grow_gpu_memory() -> None:
    """Lets a GPU's memory grow with need. Call it before TensorFlow runs anything."""
    # Unlike `set_memory_growth`, this is no error in a program that has set up its GPUs already.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def name_devices() -> None:
    gpus = tf.config.get_visible_devices("GPU")
    names = [tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name) for gpu in gpus]
    logger.info("Device: %s.", ", ".join(f"GPU ({name})" for name in names) or "CPU")
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not is_hidden and not tf.config.list_physical_devices("GPU") and _has_nvidia_gpu():
        logger.warning("TensorFlow cannot use this machine's NVIDIA GPU. Try: pip install 'keras-vscap[cuda]'")


def _has_nvidia_gpu() -> bool:
    return subprocess.getoutput("nvidia-smi --list-gpus").startswith("GPU ")


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def has_bfloat16() -> bool:
    """Whether training runs on a processor whose bfloat16 instructions TensorFlow uses."""
    flags = Path("/proc/cpuinfo")
    is_on = os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
    return is_on and not has_gpu() and flags.exists() and "avx512_bf16" in flags.read_text()
