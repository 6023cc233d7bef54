"""The decode loop, the same on every device: fill the free slots, queue a step, and retire the finished rows."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from steerproof.engine.graphs import rows_to_run
from steerproof.engine.network import Network
from steerproof.engine.pages import Pages
from steerproof.engine.prefixes import Prefix
from steerproof.engine.prompts import Prompts, TokenRow
from steerproof.engine.rows import Sampling, States
from steerproof.engine.sampling import stream_key
from steerproof.engine.shapes import Shapes
from steerproof.engine.step import ADDRESS, CODE, COLUMNS, POSITION, SOURCE, STEP, TARGET, TOKEN, Stepper
from steerproof.engine.unsteered import NONE, Unsteered

FREE = -1


class Decoded(NamedTuple):
    row: int
    tokens: list[int]
    stopped: bool
    logprob: float
    states: States | None


class Queued(NamedTuple):
    """A step that the device has been given."""

    slots: np.ndarray
    rows: np.ndarray
    wait: Callable[[], np.ndarray]


class Decoder:
    """Its schedule follows from the rows, the shapes and the tokens drawn, never from timing, so it can be replayed."""

    def __init__(
        self,
        network: Network,
        rows: Sequence[TokenRow],
        shapes: Shapes,
        sampling: Sampling,
        stops: Collection[int],
        capture: Sequence[int] = (),
        unsteered: bool = False,
    ) -> None:
        self.network, self.rows, self.stops = network, rows, list(stops)
        slots, limit = shapes.slots, sampling.max_new_tokens
        self.prompts = Prompts(network, rows, shapes, network.depth - 1)
        self.pages = Pages(self.prompts.cache, shapes.answer_pages or slots * limit, slots, limit)
        _, self.first_state = self.prompts.cache.extend(0, slots)
        self.unsteered = Unsteered(network, rows, self.prompts, self.pages, shapes.pass_tokens) if unsteered else None
        self.stepper = Stepper(network, self.prompts, slots, sampling, stops, capture, self.unsteered)
        self.admitted = self.retired = 0

        # By slot.
        self.row_in = np.full(slots, FREE)
        self.prefixes: dict[int, Prefix] = {}
        self.columns = np.zeros((len(COLUMNS), slots), dtype=np.int64)  # of its next step
        self.ages, self.limits, self.counts = np.zeros((3, slots), dtype=np.int64)
        self.codes, self.tokens = np.zeros((2, slots, limit + 1), dtype=np.int32)
        self.logprobs = np.zeros(slots)

    @property
    def lead(self) -> int:
        """On a GPU the host stays a step ahead, so the card never waits. A row then runs one step past its stop."""
        return int(self.network.device.type == "cuda" and not self.network.padded)

    def run(self, report: Callable[[float], None]) -> Iterator[Decoded]:
        """Each row as it finishes. `report` hears how many rows' worth of work is done so far."""
        queued: deque[Queued] = deque()
        while self.retired < len(self.rows):
            self._fill_slots()
            if len(slots := self._choose()):
                queued.append(Queued(slots, self.row_in[slots], self._launch(slots)))
                self._advance(slots)
            if len(queued) > self.lead or not len(slots):
                yield from self._collect(queued.popleft())
                report(self.retired + float(self.counts.sum()) / self.tokens.shape[1])

    def _fill_slots(self) -> None:
        if self.network.padded and self.prefixes:  # its rows start together, and leave one by one
            return
        filled = []
        for slot in np.flatnonzero(self.row_in == FREE).tolist():
            if self.unsteered and self.prompts.needs_pass:
                self.unsteered.run_waiting()
            if not (taken := self.prompts.take()):
                break
            self.row_in[slot], self.prefixes[slot] = index, prefix = taken
            row = self.rows[index]
            by_token, states = (row.prompt[-1], len(prefix.text), slot, 0), (prefix.state, self.first_state + slot)
            kept = self.unsteered.layers[index] if self.unsteered else NONE
            self.columns[:, slot] = *by_token, 0, 1, *states, stream_key(row.seed), 0, 0, kept
            self.codes[slot] = self.prompts.steering.codes(row.steers, 0, self.codes.shape[1])
            self.ages[slot], self.limits[slot], self.logprobs[slot] = self.admitted, row.limit, 0
            self.admitted += 1
            filled.append(slot)
        if filled:
            self.stepper.point(filled, [self.prefixes[slot].addresses for slot in filled])

    def _choose(self) -> np.ndarray:
        """The slots of the next step."""
        slots = np.flatnonzero(self.row_in != FREE)
        slots = slots[self.ages[slots].argsort()]
        steps, limits = self.columns[STEP, slots], self.limits[slots]
        slots = slots[self.pages.grant(slots, np.minimum(steps, limits - 1)) & (steps < limits)]
        if self.stepper.graphs:  # the shortest go first, since they may have the furthest to go
            slots = slots[self.columns[STEP, slots].argsort(kind="stable")][: rows_to_run(len(slots), len(self.row_in))]
        return np.sort(slots)

    def _launch(self, slots: np.ndarray) -> Callable[[], np.ndarray]:
        columns = self.columns[:, slots]
        columns[CODE], columns[ADDRESS] = self.codes[slots, columns[STEP]], self.pages.addresses(slots, columns[STEP])
        if not (prefixes := self.prompts.carried()):
            return self.stepper.launch(columns)
        own = [
            self.prompts.segment(self.prefixes[slot], self.rows[self.row_in[slot]].steers, token, address)
            for slot, token, address in zip(slots.tolist(), *columns[[TOKEN, ADDRESS], :, None], strict=True)
        ]
        return self.stepper.launch(columns, own + prefixes)

    def _advance(self, slots: np.ndarray) -> None:
        columns = self.columns
        for slot in slots[columns[STEP, slots] == 0].tolist():
            self.prompts.started(self.prefixes[slot])
        columns[POSITION, slots] += 1
        columns[STEP, slots] += 1
        columns[SOURCE, slots] = columns[TARGET, slots]

    def _collect(self, step: Queued) -> Iterator[Decoded]:
        current = self.row_in[step.slots] == step.rows  # the others stopped a step earlier
        slots, (tokens, logprobs) = step.slots[current], step.wait()[:, current]
        if not (finite := np.isfinite(logprobs)).all():
            raise self.rows[self.row_in[slots[finite.argmin()]]].not_finite("logits")
        stopped = np.isin(tokens, self.stops)
        going = slots[~stopped]
        self.tokens[going, self.counts[going]] = tokens[~stopped]
        self.logprobs[going] += logprobs[~stopped]
        self.counts[going] += 1
        full = going[self.counts[going] == self.limits[going]]
        if self.stepper.capture and len(full):
            self._launch(full)  # the last token's own state, in a step apart so that capture changes no other's shape
        yield from self._retire(slots[stopped], stopped=True)
        yield from self._retire(full, stopped=False)

    def _retire(self, slots: np.ndarray, stopped: bool) -> Iterator[Decoded]:
        captured = self.stepper.take_states(slots) if self.stepper.capture and len(slots) else None
        for at, slot in enumerate(slots.tolist()):
            count, states = int(self.counts[slot]), None
            if captured is not None:
                prompt, answer, last = captured[at]
                states = States(prompt, np.divide(answer, max(count, 1), out=answer), last)
            tokens, logprob = self.tokens[slot, :count].tolist(), float(self.logprobs[slot]) / max(count, 1)
            yield Decoded(int(self.row_in[slot]), tokens, stopped, logprob, states)
            if self.unsteered:
                self.unsteered.add(int(self.row_in[slot]), slot, self.prefixes[slot], tokens)
            self.prompts.finished(self.prefixes.pop(slot))
            self.pages.release(slot)
            self.row_in[slot], self.counts[slot] = FREE, 0
            self.retired += 1
        if self.unsteered:
            self.unsteered.leave_pages()
