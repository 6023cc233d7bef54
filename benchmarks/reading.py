"""Scoring a margin and reading states, against plain batched forward passes."""

import argparse
from collections.abc import Sequence

import numpy as np
import torch

from benchmarks import hooked
from benchmarks.cells import LAPTOP_MODEL, QUESTIONS
from benchmarks.random_models import SHAPES, answer_lengths, open_model, random_prompts, random_steer
from steerproof.engine.model import Model
from steerproof.engine.rows import Continuation, Request

POOL = 20


def plain_pass(model: Model, given: Sequence[Continuation], layers: Sequence[int]) -> None:
    """States at `layers`, or else log-probabilities, with logits at the answers' positions alone."""
    requests = [one.request for one in given]
    prompts, prompt_mask = hooked.prompts_of(model, requests)
    answers, answer_mask = hooked.padded(model, [one.answer for one in given], "right")
    # Padding after the answer needs no mask, and a mask of all ones lets transformers use its fastest attention.
    tokens, mask = torch.cat([prompts, answers], 1), torch.cat([prompt_mask, torch.ones_like(answers)], 1)
    inputs = {"attention_mask": mask, "position_ids": (mask.cumsum(1) - 1).clamp(min=0), "use_cache": False}
    start = prompts.shape[1]
    with hooked.steering(model, requests, start - 1):
        if layers:
            states = model.hf_model.get_decoder()(tokens, output_hidden_states=True, **inputs).hidden_states
            torch.stack([(states[k + 1][:, start:] * answer_mask[..., None]).float().sum(1) for k in layers]).cpu()
        else:
            logits = model.hf_model(tokens, logits_to_keep=answers.shape[1] + 1, **inputs).logits[:, :-1]
            (logits.log_softmax(-1).gather(2, answers[..., None])[..., 0] * answer_mask).sum(1).cpu()


def compare(model: Model, name: str, given: list[Continuation], layers: Sequence[int], every: int) -> None:
    """The baseline sorts rows by length, gets the best of three batch sizes, and runs one batch in `every`."""
    ours = hooked.timed(model.read, given, layers=layers, logprob=not layers)
    ordered = sorted(given, key=lambda one: (len(one.answer), len(one.request.prompt)))
    sizes = [len(model.chat.encode_prompt(one.request.prompt, None)) + len(one.answer) for one in ordered]
    estimates = []
    for batch in (8, 16, 32):
        starts = range(0, len(ordered), batch)
        starts = starts[min(every, len(starts)) // 2 :: every]
        seconds = sum(hooked.timed(plain_pass, model, ordered[at : at + batch], layers) for at in starts)
        estimates.append(seconds * sum(sizes) / sum(sum(sizes[at : at + batch]) for at in starts))
    print(
        f"{name}: {ours:.1f} s; plain (1 batch in {every} timed) {min(estimates):.1f} s, {min(estimates) / ours:.2f}x"
    )


def run(model: Model, prompts: Sequence[str], lengths: Sequence[int], every: int) -> None:
    rng = np.random.default_rng(0)
    pool = [tuple(rng.integers(20, model.network.vocabulary, length).tolist()) for length in lengths]
    steers = [random_steer(model, cell) for cell in range(3)]
    cells = [[Continuation(Request(p, steer=steer), answer) for p in prompts for answer in pool] for steer in steers]
    model.read(cells[0][:2], layers=[0], logprob=True)
    plain_pass(model, cells[0][:2], ())
    compare(model, "scoring three cells", [one for cell in cells for one in cell], (), 3 * every)
    compare(model, "scoring one cell", cells[0], (), every)
    compare(model, "reading every layer's states", cells[0], range(model.depth), every)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=LAPTOP_MODEL, help="a name, or a shape for random weights and long answers")
    parser.add_argument("--questions", type=int, default=20)
    parser.add_argument("--sample", type=int, default=1, metavar="N", help="time one baseline batch in N")
    options = parser.parse_args()
    model = open_model(options.model)
    if options.model in SHAPES:
        run(model, random_prompts(model, options.questions), answer_lengths(POOL, 0).tolist(), options.sample)
    else:
        run(model, QUESTIONS[: options.questions], [32] * POOL, options.sample)


if __name__ == "__main__":
    main()
