"""PyPI's mirt in a process of its own, so that its garbage collections sweep nothing of ours.

It reads a job as JSON, and prints its CPU and wall nanoseconds an item.
"""

import gc
import json
import sys
import time

import mirt
import numpy as np
from mirt.cat import CATEngine

SIMULEES, BATCHES = 10_000, 4

job = json.load(sys.stdin)
model = mirt.TwoParameterLogistic(len(job["a"]))
model.set_parameters(discrimination=np.array(job["a"]), difficulty=np.array(job["b"]))
model._is_fitted = True  # it has no public way to take known parameters
engine = CATEngine(model, se_threshold=1e-6, max_items=job["length"], seed=1)
theta = np.random.default_rng(1).standard_normal(SIMULEES)
if not job["collects"]:
    gc.disable()

engine.run_batch_simulation(theta)
cpu, wall = time.process_time(), time.perf_counter()
items = 0
for _ in range(BATCHES):
    items += sum(test.n_items_administered for test in engine.run_batch_simulation(theta))
print(1e9 * (time.process_time() - cpu) / items, 1e9 * (time.perf_counter() - wall) / items)
