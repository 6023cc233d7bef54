"""The memory that scoring a margin adds to the model's: 100 questions, two pools of 10, a 250,000-token vocabulary."""

import argparse
import resource
import sys

import numpy as np
import torch

from benchmarks.random_models import SHAPES, open_model, random_prompts, random_steer, random_weights, word_tokenizer
from steerproof.engine.model import Model
from steerproof.engine.rows import Continuation, Request


def peak_bytes() -> int:
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure(model: Model, tokens: int) -> None:
    pool = np.random.default_rng(0).integers(20, model.network.vocabulary, (20, tokens)).tolist()
    steer = random_steer(model, 0)
    given = [
        Continuation(Request(p, steer=steer), tuple(answer)) for p in random_prompts(model, 100) for answer in pool
    ]
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    before = peak_bytes()
    model.read(given, logprob=True)
    print(f"{len(given)} answers of {tokens} tokens: the peak grew by {(peak_bytes() - before) / 2**30:.2f} GiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, help="default: a narrow model with that vocabulary")
    parser.add_argument("--tokens", type=int, default=32, help="in each answer")
    options = parser.parse_args()
    if options.shape:
        measure(open_model(options.shape), options.tokens)
    else:
        narrow = random_weights("toy", torch.float32, vocab_size=250_000)
        measure(Model(narrow, word_tokenizer(250_000)), options.tokens)
