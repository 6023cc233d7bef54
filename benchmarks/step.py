"""A decode step with sampling, against hooked `generate` and the memory floor; and the cost of a vector per row."""

import argparse
import time
from collections.abc import Sequence

import numpy as np

from benchmarks import hooked
from benchmarks.random_models import SHAPES, open_model, random_prompts, random_steer
from steerproof.engine.deltanet import reference_prefill
from steerproof.engine.model import Model
from steerproof.engine.rows import Request, Sampling

PROMPT, STEPS = 64, 48
BANDWIDTH = 3.0e12  # bytes a second in a large copy on an H100


def median_step(ends: Sequence[float]) -> float:
    return 1e3 * float(np.median(np.diff(ends)))


def engine_step(model: Model, requests: list[Request]) -> float:
    """From one progress report to the next, so the host's work is in it."""
    ends: list[float] = []
    generation = model.decode(requests, Sampling(STEPS, 1.0), progress=lambda _: ends.append(time.perf_counter()))
    if generation.shapes["slots"] != len(requests):
        raise SystemExit(f"A batch of {len(requests)} does not fit: {generation.shapes}")
    return median_step(ends)


def memory_floor(model: Model, batch: int) -> float:
    """Read the weights and the keys once; read and write each recurrent state."""
    place, state = model.network.cache_bytes
    weights = sum(weight.nbytes for weight in model.network.weights)
    weights -= model.hf_model.get_input_embeddings().weight.nbytes
    return 1e3 * (weights + batch * (place * (PROMPT + STEPS / 2) + 2 * state)) / BANDWIDTH


def compare(model: Model, batch: int) -> None:
    steer = random_steer(model, 0)
    requests = [Request(prompt, None, steer, seed) for seed, prompt in enumerate(random_prompts(model, batch, PROMPT))]
    ours, floor = engine_step(model, requests), memory_floor(model, batch)
    with reference_prefill(model.hf_model):  # the timed steps still use flash-linear-attention, where it is installed
        theirs = median_step(hooked.generate(model, requests, STEPS))
    print(
        f"batch {batch}: {ours:.2f} ms a step; hooked generate {theirs:.1f} ms, {theirs / ours:.2f}x; "
        f"floor {floor:.2f} ms, within {ours / floor:.2f}x"
    )


def own_vectors(model: Model, rows: int) -> None:
    prompts = list(enumerate(random_prompts(model, rows, PROMPT)))
    plain = [Request(prompt, seed=seed) for seed, prompt in prompts]
    steered = [Request(prompt, None, random_steer(model, seed, seed % model.depth), seed) for seed, prompt in prompts]
    without, with_vectors = np.mean([[engine_step(model, plain), engine_step(model, steered)] for _ in range(2)], 0)
    print(
        f"{rows} rows: {without:.2f} ms unsteered, {with_vectors:.2f} ms with a vector and layer each, "
        f"{with_vectors / without - 1:+.1%}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("batches", type=int, nargs="+")
    parser.add_argument("--own-vectors", type=int, metavar="ROWS")
    options = parser.parse_args()
    loaded = open_model(options.shape)
    print(loaded.path)
    for size in options.batches:
        compare(loaded, size)
    if options.own_vectors:
        own_vectors(loaded, options.own_vectors)
