"""The most that a kill could lose of a shard whose answers all run to their limit, and so fill the card."""

import argparse
import time

import numpy as np

from benchmarks.random_models import SHAPES, open_model, random_prompts, random_steer, without_stop_tokens
from steerproof.engine.rows import Request, Sampling

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--rows", type=int, default=2400)
    parser.add_argument("--tokens", type=int, default=1024)
    options = parser.parse_args()
    model = without_stop_tokens(open_model(options.shape))
    prompts, steers = random_prompts(model, 100), [random_steer(model, cell) for cell in range(12)]
    requests = [Request(prompts[n % 100], None, steers[n // 100 % 12], n) for n in range(options.rows)]
    began, parts = time.perf_counter(), [(0.0, 0)]
    generation = model.decode(
        requests,
        Sampling(options.tokens, 1.0),
        unsteered_too=True,
        on_part=lambda answers, _: parts.append((time.perf_counter() - began, len(answers))),
    )
    seconds, (times, sizes) = time.perf_counter() - began, np.array(parts).T
    # Just before each part, and before the end: the time spent, less that which the stored answers are worth.
    lost = np.append(times[1:], seconds) - seconds * sizes.cumsum() / options.rows
    print(f"{seconds:.0f} s and {len(parts)} parts, at {generation.shapes}. A kill loses at most {lost.max():.0f} s.")
