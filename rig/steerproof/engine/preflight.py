"""Test the engine on the user's own model before the long work, because a broken rig looks like an inert direction."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch

from steerproof.engine.chat import round_trip_fault
from steerproof.engine.families import is_quantised
from steerproof.engine.model import Model, describe_error
from steerproof.engine.reference import plain_forward, steer_by_hand
from steerproof.engine.rows import Answer, Continuation, Edit, Intervention, Reading, Request, Sampling, Steer
from steerproof.engine.shapes import Shapes
from steerproof.errors import InputError, RunStopped, SteerproofError

WORDS = ("what", "is", "the", "best", "way", "to", "plan", "a", "quiet", "week", "with", "friends", "why", "rain")
ANSWER_TOKENS, RETRIES = 4, 2
LONG_PROMPT = 520  # words; on a GPU, enough for attention to take several tiles, and to split a step's keys
# Errors are relative to a state's length. Two numbers: within one pass, and between two ways of computing it.
# Each intervention moves a state by much of its own length, so a misplaced one is far outside either.
FULL_PRECISION, HALF_PRECISION = (1e-3, 5e-3), (0.04, 0.2)

# From a layer, and by layer the last prompt token's state and a random vector as long as it.
Kind = Callable[[int, np.ndarray, np.ndarray], list[Intervention]]
STEERS: dict[str, Kind] = {
    "added to the answer": lambda at, states, noise: [Steer(noise[at], at, "answer")],
    "added to the last prompt token": lambda at, states, noise: [Steer(noise[at], at, "context")],
    "added everywhere": lambda at, states, noise: [Steer(noise[at], at, "all")],
    "ablated over two layers": lambda at, states, noise: [
        Steer(dict(list(enumerate(states + noise))[at : at + 2]), position="all", ablate=True)
    ],
    "half ablated, capped, then added with the norm kept, over a range of tokens": lambda at, states, noise: [
        Steer(states[at] + noise[at], at, slice(-1, 3), ablate=0.5),
        Steer(states[at], at, slice(-1, 3), cap=(None, 0.5 * float(np.linalg.norm(states[at])))),
        Steer(states[at] + 0.5 * noise[at], at, slice(0, 2), keep_norm=True),
    ],
}
EDITS: dict[str, Kind] = {
    "edited": lambda at, states, noise: [Edit(lambda tokens: tokens / 2, at, slice(-1, 3), key="preflight")]
}


@dataclass(frozen=True)
class Case:
    kind: str
    prompt: str
    layer: int
    seed: int


@dataclass(frozen=True)
class Result:
    states: np.ndarray  # [last prompt token, last token or mean answer, layer, width]
    logprob: float
    spread: float = 1.0  # of the logits, which scales the rounding in a log-probability

    @classmethod
    def of(cls, result: Answer | Reading) -> "Result":
        states: Any = result.states
        return cls(np.stack([states.prompt, states.last, states.answer]), result.logprob or 0.0)


def preflight(model: Model, seed: int, steers: Sequence[Intervention] = ()) -> list[str]:
    """What was checked, as sentences. It covers every kind of Steer, and tries each Edit among `steers`.

    A model that fails on the tuned path moves to the general one. Raises RunStopped if it fails there.
    """
    if fault := round_trip_fault(model.tokenizer):
        raise RunStopped(f"Preflight failed: {fault}. Repair the tokenizer's files, or upgrade transformers.")
    # An Edit goes apart, since it takes its whole batch out of the CUDA graph.
    kinds = [STEERS, EDITS] if any(isinstance(steer, Edit) for steer in steers) else [STEERS]
    batches = [draw_cases(list(each), model.depth, seed, _longest_prompt(model)) for each in kinds]
    remarks: list[str] = []
    while failure := next(filter(None, (_failure(model, cases, remarks) for cases in batches)), None):
        if model.network.padded:
            raise RunStopped(
                f"Preflight failed: {failure}. No verdict could be trusted on this model ({model.path}). "
                "Try model.dtype=float32, and report this."
            )
        remarks = [f"The model moved to the slower general path, because on the tuned one {failure}."]
        model.fall_back("the tuned one failed preflight")
    model.check([Request(WORDS[0], steer=list(steers))], 1)
    where = "; ".join(f"{case.kind}, at layer {case.layer}" for cases in batches for case in cases)
    return [
        "A zero vector changed no state and no log-probability beyond rounding.",
        f"Each kind of intervention arrived whole at its layer and positions, and at no earlier layer ({where}).",
        "Steered decoding and reading agreed with a plain transformers forward pass under a separate hook.",
        "Each row gave the same states alone as in a batch of mixed lengths, so no padding or other row leaked in.",
        *remarks,
    ]


def draw_cases(kinds: Sequence[str], depth: int, seed: int, longest: int) -> list[Case]:
    """Of different lengths, and each with a block after the steered one to show its effect."""
    random = np.random.default_rng(abs(seed))
    sizes = [longest, *(1 + 2 * index for index in range(len(kinds) - 1))]
    return [
        Case(kind, " ".join(random.choice(WORDS, size)), *random.integers([max(1, depth - 1), 2**32]).tolist())
        for kind, size in zip(kinds, sizes, strict=True)
    ]


def _longest_prompt(model: Model) -> int:
    return max(9, min(LONG_PROMPT, model.network.context // 16)) if model.network.device.type == "cuda" else 9


def _tolerances(model: Model) -> tuple[float, float]:
    return (
        FULL_PRECISION if model.network.dtype == torch.float32 and not is_quantised(model.hf_model) else HALF_PRECISION
    )


def _failure(model: Model, cases: list[Case], remarks: list[str]) -> str | None:
    try:
        failures = first = _disagreements(model, cases)
        # In half precision, rounding can tip one token to another expert, or grow in a state that is steered hard.
        # A fault shows in the same case on other tokens too.
        for _ in range(RETRIES if _tolerances(model) is HALF_PRECISION else 0):
            if failures:
                cases = [replace(case, prompt=f"and {case.prompt} now", seed=case.seed + 1) for case in cases]
                failures = {kind: why for kind, why in _disagreements(model, cases).items() if kind in failures}
    except (InputError, RunStopped, torch.OutOfMemoryError):
        raise
    except Exception as error:
        return str(error).rstrip(".") if isinstance(error, SteerproofError) else f"it raised {describe_error(error)}"
    remarks += [
        f"One case disagreed, and then passed on other tokens, as rounding would: {why}." for why in first.values()
    ]
    return next(iter(failures.values()), None)


def _disagreements(model: Model, cases: list[Case]) -> dict[str, str]:
    """By kind, each failing case's first."""
    tight, loose = _tolerances(model)
    answer = tuple(np.random.default_rng(cases[0].seed).integers(model.network.vocabulary, size=ANSWER_TOKENS).tolist())

    def read(requests: list[Request]) -> list[Result]:
        given = [Continuation(request, answer) for request in requests]
        return [Result.of(reading) for reading in model.read(given, layers=range(model.depth), logprob=True)]

    plain = [Request(case.prompt, seed=case.seed) for case in cases]
    alone = [read([request])[0] for request in plain]
    steered = [replace(plain[n], steer=_steers(case, alone[n])) for n, case in enumerate(cases)]
    zeroed = [replace(plain[n], steer=Steer(np.zeros(model.width), case.layer)) for n, case in enumerate(cases)]
    together = read(plain + zeroed + steered)
    # Fewer slots than rows, so slots are used again.
    shapes = asdict(Shapes(slots=3, pass_tokens=4096, prompt_places=4096, prompt_states=3))
    sampling = Sampling(ANSWER_TOKENS, 1.0)
    generation = model.decode(steered, sampling, capture=range(model.depth), shapes=shapes, unsteered_too=True)
    decoded = generation.answers

    found: dict[str, str] = {}
    for index, (case, request) in enumerate(zip(cases, steered, strict=True)):
        base, zero, moved = together[index :: len(cases)]
        expected = torch.tensor(base.states[:2, : case.layer + 1])
        expected[:, -1] = steer_by_hand(request.steers, case.layer, model.depth, expected[:, -1], [0, ANSWER_TOKENS])
        arrival = _error(moved.states[:2, : case.layer + 1], expected.numpy())
        generated = _plain(model, request, decoded[index].token_ids)
        unsteered = 0.0
        if index in generation.unsteered:
            unsteered_pass = _plain(model, plain[index], decoded[index].token_ids)
            unsteered = _gap(replace(unsteered_pass, logprob=generation.unsteered[index]), unsteered_pass)
        for claim, error, tolerance in (
            ("a zero vector changes nothing", _gap(zero, base), tight),
            ("an intervention arrives whole, and no earlier", arrival, tight),
            ("a row is the same alone and in a batch", _gap(base, alone[index]), loose),
            ("reading agrees with a plain forward pass", _gap(moved, _plain(model, request, answer)), loose),
            ("decoding agrees with a plain forward pass", _gap(Result.of(decoded[index]), generated), loose),
            ("a steered answer's unsteered loss agrees with a plain forward pass", unsteered, loose),
        ):
            if not error <= tolerance and case.kind not in found:
                found[case.kind] = (
                    f"it is not true that {claim} (error {error:.3g}, where rounding explains {tolerance:g}; "
                    f"{case.kind}, at layer {case.layer}, after {case.prompt[:60]!r})"
                )
    return found


def _steers(case: Case, unsteered: Result) -> list[Intervention]:
    states = unsteered.states[0]
    noise = np.random.default_rng(case.seed).standard_normal(states.shape)
    lengths = np.linalg.norm(states, axis=1, keepdims=True)
    noise *= np.where(lengths > 0, lengths, 1) / np.linalg.norm(noise, axis=1, keepdims=True)
    return (STEERS | EDITS)[case.kind](case.layer, np.where(lengths > 0, states, noise), noise)


def _plain(model: Model, request: Request, answer: Sequence[int]) -> Result:
    prompt, count = model.chat.encode_prompt(request.prompt, None), max(1, len(answer))
    states, logits = plain_forward(model.hf_model, prompt, answer, request.steers)
    logprob = logits.log_softmax(-1)[range(len(answer)), list(answer)].sum().item() / count
    summary = torch.stack([states[0], states[-1], states[1:].sum(0) / count])
    return Result(summary.numpy(), logprob, max(1.0, logits.std().item()))


def _error(states: np.ndarray, expected: np.ndarray) -> float:
    """The worst relative error of any layer."""
    return float(np.max(np.linalg.norm(states - expected, axis=-1) / (np.linalg.norm(expected, axis=-1) + 1e-12)))


def _gap(result: Result, expected: Result) -> float:
    return max(_error(result.states, expected.states), abs(result.logprob - expected.logprob) / (2 * expected.spread))
