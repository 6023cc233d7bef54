"""What goes into the engine and what comes out. Nothing here needs torch."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from steerproof.engine.interventions import Edit as Edit
from steerproof.engine.interventions import Intervention as Intervention
from steerproof.engine.interventions import Position as Position
from steerproof.engine.interventions import Steer as Steer
from steerproof.engine.interventions import as_steers as as_steers
from steerproof.engine.interventions import check_layer as check_layer
from steerproof.engine.requests import Request as Request
from steerproof.engine.requests import pack_requests as pack_requests
from steerproof.engine.requests import unpack_requests as unpack_requests
from steerproof.errors import InputError


@dataclass(frozen=True)
class Sampling:
    """Temperature 0 is greedy."""

    max_new_tokens: int
    temperature: float

    def __post_init__(self) -> None:
        if self.max_new_tokens < 1:
            raise InputError(f"max_new_tokens must be at least 1, not {self.max_new_tokens}.")
        if not 0 <= self.temperature < float("inf"):
            raise InputError(f"temperature must be 0 (greedy) or above, not {self.temperature}.")
        object.__setattr__(self, "temperature", float(self.temperature))


@dataclass(frozen=True, eq=False)
class States:
    """Block outputs after any steering, as float32 [layer, width], in the order the layers were asked for."""

    prompt: np.ndarray  # at the last prompt token
    answer: np.ndarray  # the mean over the answer tokens' own positions; zeros for an empty answer
    last: np.ndarray | None = None  # at the text's last token: the answer's, or for an empty answer the prompt's


@dataclass(frozen=True)
class Answer:
    text: str
    token_ids: list[int]  # without the stop token
    finish: Literal["stop", "length", "thinking"]  # the last: it ended inside its thought, and so has no text
    logprob: float  # mean over token_ids, at temperature 1 and under the row's steering; 0 for an empty answer
    states: States | None = field(default=None, compare=False, repr=False)
    thought: str | None = None  # left out of `text`, but not of `token_ids`


@dataclass(frozen=True)
class Continuation:
    """An answer to read or score, teacher-forced after the request's prompt and under its steering."""

    request: Request
    answer: str | tuple[int, ...]  # text, or the exact tokens
    rivals: tuple[str, ...] = ()  # the other choices, so that all of them part from the prompt at the same token


@dataclass(frozen=True)
class Reading:
    logprob: float | None  # as Answer.logprob; None unless asked for
    states: States | None
    tokens: int = 0  # how many were scored, so that logprob * tokens is the whole answer's log-probability
    # Against the same row unsteered, as means over the tokens that predict the answer. None unless asked for.
    drift: float | None = None  # the total variation distance between the two next-token distributions
    kl: float | None = None  # KL(unsteered || steered), in nats


@dataclass(frozen=True)
class Generation:
    """A shard's answers, and what a replay needs to repeat them."""

    answers: list[Answer]
    shapes: dict[str, Any]  # plain JSON, meaningful to the engine alone
    # By row, where it was asked for and came cheaply: Answer.logprob of the same tokens with no steering.
    unsteered: dict[int, float] = field(default_factory=dict, compare=False)
