"""The general path against plain transformers: twelve cells, one cell, long prompts, and reading."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from benchmarks import hooked
from benchmarks.cells import CELLS, LAPTOP_MODEL, QUESTIONS
from benchmarks.random_models import open_model, random_steer, without_stop_tokens
from steerproof.engine.model import Model
from steerproof.engine.rows import Continuation, Request


def seconds(work: Callable[[], Any]) -> float:
    """On a CPU, the process's own time, which other work on the machine disturbs less."""
    if torch.cuda.is_available():
        return hooked.timed(work)
    start = time.process_time()
    work()
    return time.process_time() - start


def plain_read(model: Model, requests: list[Request], answer: tuple[int, ...]) -> None:
    tokens, mask = hooked.padded(model, [model.chat.encode_prompt(r.prompt, None) + answer for r in requests], "left")
    with hooked.steering(model, requests, -len(answer) - 1):
        output = model.hf_model(tokens, attention_mask=mask, use_cache=False, logits_to_keep=len(answer) + 1)
        output.logits[:, :-1].float().log_softmax(-1).gather(2, tokens[:, -len(answer) :, None]).sum().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=LAPTOP_MODEL, help="a name, or a shape of random weights such as 7b")
    parser.add_argument("--tokens", type=int, default=32, help="in an answer")
    parser.add_argument("--long", type=int, default=100, metavar="QUESTIONS", help="joined into a long prompt")
    parser.add_argument("--sample", type=int, default=3, metavar="CELLS", help="time only so many for the baseline")
    options = parser.parse_args()
    opened = without_stop_tokens(open_model(options.model))
    model, tokens = Model(opened.hf_model, opened.tokenizer, general=True), options.tokens
    steers = [random_steer(model, cell) for cell in range(CELLS)]
    cells = [[Request(q, None, steer, seed) for seed, q in enumerate(QUESTIONS * 2)] for steer in steers]
    every, answer = [request for cell in cells for request in cell], tuple(range(1000, 1000 + tokens))
    long = [Request(f"{n}. " + " ".join((QUESTIONS * options.long)[: options.long - n])) for n in range(8)]
    one = [Request(f"{n}. {request.prompt}", steer=request.steer) for n, request in enumerate(cells[0])]

    def compare(name: str, ours: Callable[[], Any], plain: Callable[[Any], Any], parts: list[list[Request]]) -> None:
        sample = parts[: options.sample]
        mine, theirs = seconds(ours), sum(seconds(partial(plain, part)) for part in sample)
        theirs *= len(parts) / len(sample)
        print(
            f"{name}: {mine:.2f} s, against {theirs:.2f} s ({len(sample)} of {len(parts)} timed), {theirs / mine:.2f}x"
        )

    def generate(requests: list[Request]) -> None:
        hooked.generate(model, requests, tokens)

    def read(requests: list[Request]) -> None:
        model.read([Continuation(request, answer) for request in requests], logprob=True)

    model.generate(one, 2)
    hooked.generate(model, one, 2)
    print(model.path)
    compare("12 cells of 40 answers", lambda: model.generate(every, tokens), generate, cells)
    compare("40 unlike prompts", lambda: model.generate(one, tokens), generate, [one])
    compare("1 prompt", lambda: model.generate(one[:1], tokens), generate, [one[:1]])
    size = len(model.chat.encode_prompt(long[0].prompt, None))
    compare(f"8 prompts of {size} tokens", lambda: model.generate(long, tokens), generate, [long])
    compare("reading 12 cells", lambda: read(every), lambda part: plain_read(model, part, answer), cells)
    compare("reading 40 unlike prompts", lambda: read(one), lambda part: plain_read(model, part, answer), [one])


if __name__ == "__main__":
    main()
