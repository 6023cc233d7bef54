"""A shard's interventions as tables on the device, and the change that they make to a block's output.

Each token carries a code for the interventions that act on it, so rows with different ones share a batch. A layer
applies them in rounds: every token's first, then every token's second.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from steerproof.engine.batch import Batch
from steerproof.engine.edits import call_edit
from steerproof.engine.rows import Edit, Intervention, Steer

Steers = tuple[Intervention, ...]
# An operation's settings. One that projects leaves clamp(KEPT * projection, LOW, HIGH) along its unit vector.
PROJECTS, KEPT, LOW, HIGH, KEEPS_NORM = range(5)


@dataclass(frozen=True, eq=False)
class Round:
    operations: Tensor  # [code] -> a row of `vectors` and `settings`; row 0 does nothing
    vectors: Tensor  # [operation, width], float32
    settings: Tensor  # [operation, setting]
    adds: bool  # whether any of this round's operations does; only those in use cost anything
    projects: bool
    keeps_norm: bool
    edits: dict[Edit, Tensor]  # [code] -> whether it acts


def steer_tokens(hidden: Tensor, codes: Tensor, step: Round) -> Tensor:
    """A round's Steers, on [1, token, width]."""
    operations = step.operations[codes]
    vectors, settings = step.vectors[operations], step.settings[operations].T[..., None]
    projects, steered = settings[PROJECTS] > 0, hidden
    if step.adds:
        steered = steered + (vectors.masked_fill(projects, 0) if step.projects else vectors).to(hidden.dtype)
    if step.projects:
        along = (hidden * vectors).sum(-1, keepdim=True)
        change = (settings[KEPT] * along).clamp(settings[LOW], settings[HIGH]) - along
        steered = torch.where(projects, (hidden + change * vectors).to(hidden.dtype), steered)
    if step.keeps_norm:
        before, after = (each.float().norm(dim=-1, keepdim=True) for each in (hidden, steered))
        scale = torch.where((settings[KEEPS_NORM] > 0) & (after > 0), before / after, 1)
        steered = (steered * scale).to(hidden.dtype)
    return steered


class Steering:
    def __init__(self, rows: Iterable[Steers], devices: Sequence[torch.device]) -> None:
        """`rows` has each row's interventions, and `devices` each block's."""
        codes: dict[Steers, int] = {(): 0}
        self._runs: dict[Steers, tuple[np.ndarray, np.ndarray]] = {}
        for steers in dict.fromkeys(rows):
            # Between two neighbouring ends of spans, the same interventions act on every token.
            ends = sorted({end for steer in steers for end in steer.span if end is not None} | {0})
            acting = (tuple(steer for steer in steers if _reaches(steer, at)) for at in (ends[0] - 1, *ends))
            self._runs[steers] = np.array(ends), np.array([codes.setdefault(each, len(codes)) for each in acting])

        depth = len(devices)
        rounds: dict[tuple[int, int], dict[int, Intervention]] = defaultdict(dict)
        self._lowest = np.full(len(codes), depth)
        for steers, code in codes.items():
            counts = [0] * depth
            for steer in steers:
                for layer in steer.layers(depth):
                    rounds[layer, counts[layer]][code] = steer
                    counts[layer] += 1
                    self._lowest[code] = min(self._lowest[code], layer)
        self.has_edits = any(isinstance(steer, Edit) for steers in codes for steer in steers)
        self._rounds: dict[int, list[Round]] = defaultdict(list)
        for (layer, _), by_code in sorted(rounds.items()):
            self._rounds[layer].append(_round(by_code, len(codes), layer, devices))
        self.layers = list(self._rounds)  # those with any steering, upwards

    def codes(self, steers: Steers, start: int, stop: int) -> np.ndarray:
        """For a row's tokens in that range, where 0 is the last prompt token."""
        ends, codes = self._runs[steers]
        return codes[ends.searchsorted(np.arange(start, stop), side="right")]

    def lowest_layer(self, codes: np.ndarray) -> int:
        """The first that any of these codes steers, or the model's depth."""
        return int(self._lowest[codes].min(initial=self._lowest[0]))

    def apply(self, layer: int, hidden: Tensor, batch: Batch, steer: Callable[..., Tensor] = steer_tokens) -> Tensor:
        """`hidden` is [1, token, width]. Without an Edit this never waits for the device, so it can be recorded."""
        for step in self._rounds.get(layer, ()):
            if step.adds or step.projects:
                hidden = steer(hidden, batch.codes, step)
            for edit, acts in step.edits.items():
                if len(tokens := acts[batch.codes].nonzero()[:, 0]):
                    hidden = hidden.index_copy(1, tokens, call_edit(edit, hidden[0, tokens])[None])
        return hidden


def _reaches(steer: Intervention, position: int) -> bool:
    start, stop = steer.span
    return (start is None or start <= position) and (stop is None or position < stop)


def _round(by_code: dict[int, Intervention], codes: int, layer: int, devices: Sequence[torch.device]) -> Round:
    operations = np.zeros(codes, dtype=np.int64)
    steers: dict[Steer, int] = {}
    edits: dict[Edit, np.ndarray] = defaultdict(lambda: np.zeros(codes, dtype=bool))
    for code, steer in by_code.items():
        if isinstance(steer, Edit):
            edits[steer][code] = True
        else:
            operations[code] = steers.setdefault(steer, len(steers) + 1)
    vectors = [_applied(steer, steer.vectors(len(devices))[layer]) for steer in steers]
    kinds = {steer.kind for steer in steers}

    def there(values: Any, dtype: Any = None) -> Tensor:
        return torch.from_numpy(np.array(values, dtype=dtype)).to(devices[layer])

    return Round(
        there(operations),
        there([0 * vector for vector in vectors[:1]] + vectors),
        there([[0] * (KEEPS_NORM + 1), *map(_settings, steers)], np.float32),
        adds="add" in kinds,
        projects=bool(kinds - {"add"}),
        keeps_norm=any(steer.keep_norm for steer in steers),
        edits={edit: there(acts) for edit, acts in edits.items()},
    )


def _applied(steer: Steer, vector: np.ndarray) -> np.ndarray:
    if steer.kind == "add":
        return vector
    return (vector / np.linalg.norm(vector.astype(np.float64))).astype(np.float32)


def _settings(steer: Steer) -> list[float]:
    low, high = steer.cap or (None, None)
    ends = [-np.inf if low is None else low, np.inf if high is None else high]
    return [steer.kind != "add", 1 - steer.ablate, *ends, steer.keep_norm]
