"""Processor time of each family's XE epoch on one thread, from 25 steps: python scripts/benchmarks/families.py DATA"""

import sys
import time

import numpy as np
import tensorflow as tf

from keras_vscap import CaptionDataset
from keras_vscap.models import FAMILIES
from keras_vscap.training.optimizer import FusedAdam
from keras_vscap.workflows.train_config import PAPERS_PARTS

STEPS = 25

tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)
for name, family in FAMILIES.items():
    data = CaptionDataset(sys.argv[1])
    settings = PAPERS_PARTS if name == "vs-lstm" else {}
    model = family(family.schema_of(data), **settings)
    model.compile(FusedAdam(1e-3, global_clipnorm=1.0))
    epoch = data.batches("train", seed=1)
    batches = epoch.take(STEPS).cache()
    tokens = sum(np.count_nonzero(batch["captions"]) for batch in batches)
    model.fit(batches.take(1), verbose=0, shuffle=False)
    started = time.process_time()
    model.fit(batches, verbose=0, shuffle=False)
    scale = len(epoch) / STEPS
    print(f"{name}: {(time.process_time() - started) * scale:.0f} s, {tokens * scale:,.0f} tokens", flush=True)
