"""Teacher-forced passes over given answers: their states, their log-probabilities, and their drift under steering."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from steerproof.engine.batch import download, upload
from steerproof.engine.network import Network, lay_out
from steerproof.engine.prefixes import Prefix
from steerproof.engine.prompts import Prompts, TokenRow
from steerproof.engine.rows import States
from steerproof.engine.scoring import Drift, log_probabilities
from steerproof.engine.shapes import GROWTH, Shapes

Taken = tuple[int, Prefix]


@dataclass(frozen=True)
class Wanted:
    layers: Sequence[int] = ()
    logprob: bool = False  # of each token of the answer
    candidates: Sequence[int] = ()  # or else of each of these, as the first
    drift: bool = False  # the rows must then include each one's unsteered twin

    @property
    def logits(self) -> bool:
        return self.logprob or self.drift or bool(self.candidates)


class Read(NamedTuple):
    logprobs: np.ndarray | None
    states: States | None
    drift: tuple[float, float] | None  # total variation and KL


class Reader:
    def __init__(self, network: Network, rows: Sequence[TokenRow], shapes: Shapes, wanted: Wanted) -> None:
        self.network, self.rows, self.shapes, self.wanted = network, rows, shapes, wanted
        self.last_layer = network.depth - 1 if wanted.logits else max(wanted.layers)
        self.prompts = Prompts(network, rows, shapes, self.last_layer)
        self.drift = Drift(network, rows) if wanted.drift else None
        # The last answer token predicts nothing, so it runs only where its state is wanted.
        self.inputs = [(row.prompt[-1], *(row.answer if wanted.layers else row.answer[:-1])) for row in rows]
        lengths = list(map(len, self.inputs))
        self.room = max(min((GROWTH if network.can_share_trunk else 1) * shapes.pass_tokens, sum(lengths)), *lengths)
        self.first_address, _ = self.prompts.cache.extend(self.room, 0)

    def run(self, report: Callable[[float], None]) -> list[Read]:
        """Each pass is queued before the last one's results are awaited, so that a card does not wait for the host."""
        done: dict[int, Read] = {}
        earlier: Callable[[], dict[int, Read]] = dict
        while taken := self._take():
            queued = self._read(taken)
            for _, prefix in taken:
                self.prompts.started(prefix)
                self.prompts.finished(prefix)
            done |= earlier()
            report(len(done))
            earlier = queued
        done |= earlier()
        report(len(done))
        return [done[index] for index in range(len(self.rows))]

    def _take(self) -> list[Taken]:
        """A pass's worth of rows. It may grow, rather than part rows that share their prompt or their lower blocks."""
        taken: list[Taken] = []
        used = 0
        while len(taken) < self.shapes.slots and (one := self.prompts.peek()):
            used += len(self.inputs[one[0]])
            follows = not taken or self._text(one[0]) == self._text(taken[-1][0])
            if used > (self.room if follows else self.shapes.pass_tokens):
                break
            taken.append(one)
            self.prompts.take()
        return taken

    def _text(self, index: int) -> object:
        return self.rows[index].prompt, self.inputs[index]

    def _read(self, taken: list[Taken]) -> Callable[[], dict[int, Read]]:
        network, wanted = self.network, self.wanted
        rows = [self.rows[index] for index, _ in taken]
        # Choices that differ in their last token alone are one segment.
        keys = [(prefix, self.inputs[index], self.rows[index].steers) for index, prefix in taken]
        segments, address = {}, self.first_address
        for prefix, inputs, steers in dict.fromkeys(keys):
            addresses = address + np.arange(len(inputs))
            segments[prefix, inputs, steers] = self.prompts.segment(prefix, steers, inputs, addresses)
            address += len(inputs)
        laid = [*segments.values(), *self.prompts.carried()]
        work, firsts = lay_out(network, laid, self.prompts.cache, self.prompts.steering)
        start_of = dict(zip(segments, firsts, strict=False))
        starts = [start_of[key] for key in keys]

        sums: dict[int, Tensor] = {}
        observe = self._observer(rows, starts, sums) if wanted.layers else None
        hidden = network.run(replace(work, observe=observe, last_layer=None if wanted.logits else self.last_layer))
        nothing = [None] * len(rows)
        logprobs = self._logprobs(hidden, rows, starts) if wanted.logprob or wanted.candidates else lambda: nothing
        states = self._states(sums, rows) if wanted.layers else lambda: nothing
        drifts = self.drift.measure(hidden, rows, starts) if self.drift else nothing
        return lambda: dict(zip((index for index, _ in taken), map(Read, logprobs(), states(), drifts), strict=True))

    def _observer(
        self, rows: list[TokenRow], starts: list[int], sums: dict[int, Tensor]
    ) -> Callable[[int, Tensor], None]:
        """Three sums a row, each in a fixed order: scattered additions on a GPU come in another order each time."""
        bags = []
        for row, start in zip(rows, starts, strict=True):
            tokens = start + np.arange(len(row.answer) + 1)
            bags += [tokens[:1], tokens[1:], tokens[-1:]]
        arrays = np.concatenate(bags), np.cumsum([0, *map(len, bags[:-1])])
        members, offsets = (upload(array, self.network.device) for array in arrays)

        def observe(layer: int, hidden: Tensor) -> None:
            if layer in self.wanted.layers:
                sums[layer] = embedding_bag(members, hidden.to(members.device, torch.float32), offsets, mode="sum")

        return observe

    def _logprobs(self, hidden: Tensor, rows: list[TokenRow], starts: list[int]) -> Callable[[], list[np.ndarray]]:
        candidates = self.wanted.candidates
        targets = [np.array(candidates or row.answer, dtype=np.int64) for row in rows]
        at = [start + np.arange(len(each)) * (not candidates) for start, each in zip(starts, targets, strict=True)]
        wait = log_probabilities(self.network, hidden, np.concatenate(at), np.concatenate(targets))
        ends = np.cumsum([len(each) for each in targets])[:-1]
        return lambda: _finite(np.split(wait(), ends), rows, "logits")

    def _states(self, sums: dict[int, Tensor], rows: list[TokenRow]) -> Callable[[], list[States]]:
        wait = download(torch.stack([sums[layer] for layer in self.wanted.layers], dim=1).unflatten(0, (-1, 3)))
        return lambda: [
            States(prompt.copy(), answer / max(1, len(row.answer)), last.copy())
            for row, (prompt, answer, last) in zip(rows, _finite(list(wait()), rows, "states"), strict=True)
        ]


def _finite(by_row: list[np.ndarray], rows: list[TokenRow], what: str) -> list[np.ndarray]:
    for row, values in zip(rows, by_row, strict=True):
        if not np.isfinite(values).all():
            raise row.not_finite(what)
    return by_row
