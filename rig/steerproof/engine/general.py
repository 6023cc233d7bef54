"""The general path: any decoder-only model, through transformers' own forward pass and cache.

To the rest of the engine it is a recurrent network, so decoding, reading, steering and sampling are the same code.
Each state is a text, and nothing is computed until a pass goes on from it. Rows that start together form a wave.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from steerproof.engine import sampling, stretch
from steerproof.engine.abilities import find_abilities
from steerproof.engine.batch import BLANK, SCRATCH, Batch
from steerproof.engine.network import Pass
from steerproof.engine.wave import REAL, Forward, Output, Steer, Task, Wave, rectangle

CONTEXT = ("max_position_embeddings", "max_seq_len", "max_target_positions")
UNLIMITED = 2**20  # tokens, for a model with no positions
PASS_TOKENS = {True: 2048, False: 16384}  # by whether the model is on a CPU, where a pass should stay in its cache
HELD_PASSES = 4  # in reading, the cache holds at most this many passes' worth of tokens
IDLE_SHARE = 1 / 16  # of a wave's rows; dropping finished ones copies the whole cache
RECORDED_BYTES = 2**31  # of a wave's cache; with more, the card sets a step's pace, and not the host


class Row(NamedTuple):
    """A segment of a Batch, with the text before it."""

    first: int  # its first token's index in the batch
    source: int
    target: int
    before: np.ndarray
    new: np.ndarray

    @property
    def whole(self) -> np.ndarray:
        return np.concatenate([self.before, self.new], axis=1)

    @property
    def length(self) -> int:
        return self.before.shape[1] + self.new.shape[1]


@dataclass
class Progress:
    """What a shard's states hold."""

    texts: dict[int, np.ndarray] = field(default_factory=lambda: {BLANK: np.zeros((3, 0), dtype=np.int64)})
    waves: list[Wave] = field(default_factory=list)


Done = Iterator[tuple[list[Row], Output]]


class GeneralNetwork:
    recurrent = padded = True
    can_share_trunk = graphs = has_kernels = False

    def __init__(self, hf_model: Any, why: str) -> None:
        self.forward = Forward(hf_model)
        self.config, self.head = hf_model.config.get_text_config(), self.forward.head
        self.device, self.dtype = self.forward.device, hf_model.dtype
        self.devices = [next(block.parameters(), self.head.weight).device for block in self.forward.blocks]
        self.weights = list(hf_model.parameters())
        self.depth, self.width = len(self.devices), self.forward.width
        self.vocabulary = min(len(hf_model.get_input_embeddings().weight), self.config.vocab_size)
        self.context: int = next(filter(None, (getattr(self.config, name, 0) for name in CONTEXT)), UNLIMITED)
        self.block_mass: sampling.BlockMass = sampling.block_mass
        self.logit_rows = sampling.logit_rows(self.device, self.vocabulary)

        self.able = find_abilities(self.forward, self.vocabulary)
        self.cache_bytes = max(1, self.able.token_bytes * 5 // 4), self.able.row_bytes  # with room to spare
        self.path = f"general path, because {why}: transformers' own forward pass{self.able.remark}"
        self._pass_tokens = PASS_TOKENS[self.device.type == "cpu"]
        # LongRoPE turns every position differently once the batch's longest text passes this.
        rope = getattr(self.config, "rope_parameters", None) or {}
        is_long_rope = rope.get("rope_type") == "longrope"
        self._turning_point = rope["original_max_position_embeddings"] if is_long_rope else UNLIMITED

    def run(self, work: Pass) -> Tensor:
        """The logits of the batch's tokens; empty where the pass stops at `last_layer`."""
        progress = vars(work.batch.cache).setdefault("progress", Progress())
        ids, _, _, codes = work.batch.by_token.cpu().numpy()
        text = np.stack([ids, codes, np.ones_like(ids)])
        rows = []
        for first, length, source, target in work.batch.by_segment.T.tolist():
            rows.append(Row(first, source, target, progress.texts[source], text[:, first : first + length]))
        progress.texts |= {row.target: row.whole for row in rows if row.target != SCRATCH}
        if work.last_layer is not None and not work.observe:
            return torch.empty(0)

        task = Task(partial(_steering, work), work.observe is not None, work.last_layer)
        is_step = self.able.caches and all(row.target != SCRATCH and row.new.shape[1] == 1 for row in rows)
        records = self.able.records and not work.steering.has_edits
        done = self._step(rows, task, progress, records) if is_step else self._read(rows, task)
        groups, outputs = zip(*done, strict=True)
        found = np.array([row.first + at for group in groups for row in group for at in range(row.new.shape[1])])
        order = None if (np.diff(found) > 0).all() else torch.from_numpy(found.argsort())

        def in_order(parts: Any) -> Tensor:
            whole = parts[0] if len(parts) == 1 else torch.cat(parts)
            return whole if order is None else whole[order]

        if work.observe:
            for layer, parts in enumerate(zip(*(output.states for output in outputs), strict=True)):
                work.observe(layer, in_order(parts))
        if work.last_layer is not None:
            return torch.empty(0)
        return in_order([output.logits for output in outputs]).to(self.head.weight.device)

    def logits(self, logits: Tensor) -> Tensor:
        return logits

    def _step(self, rows: list[Row], task: Task, progress: Progress, records: bool) -> Done:
        """One token for each row. A row that is in no wave, or has just passed the turning point, starts a new one."""
        waiting = {row.target: row for row in rows}
        going = {row.target for row in rows if row.source == row.target and row.length != self._turning_point + 1}
        for wave in progress.waves:
            wave.rows = {state: index for state, index in wave.rows.items() if state in going}
        progress.waves = [wave for wave in progress.waves if wave.rows]
        for wave in progress.waves:
            if not wave.stretch or wave.stretch.is_over:
                self._tidy(wave, records)
            group = [waiting.pop(state) for state in wave.rows]
            text = np.zeros((3, wave.text.shape[1], 1), dtype=np.int64)
            text[:, list(wave.rows.values())] = np.hstack([row.new for row in group])[..., None]
            yield group, wave.extend(text, text[REAL], task)

        for group in self._waves_of(list(waiting.values()), most_tokens=None):
            shares = len({row.source for row in group}) < len(group)
            if self._can_share(group) and (shares or sum(row.length for row in group) > self._pass_tokens):
                wave, text = self._prefilled(group, task), rectangle([row.new for row in group], "left")
            else:
                wave = Wave.empty(self.forward, len(group), self.able.reorders)
                text = rectangle([row.whole for row in group], "left")
            wanted = np.zeros_like(text[REAL])
            wanted[:, -1] = 1
            wave.rows = {row.target: index for index, row in enumerate(group)}
            progress.waves.append(wave)
            yield group, wave.extend(text, wanted, task)

    def _tidy(self, wave: Wave, records: bool) -> None:
        wave.end_stretch()
        if self.able.reorders and len(wave.rows) < (1 - IDLE_SHARE) * wave.text.shape[1]:
            wave.keep(list(wave.rows.values()))
            wave.rows = {state: index for index, state in enumerate(wave.rows)}
        _, rows, length = wave.text.shape
        # Some models size their masks or positions by the context, and a stretch has room for all its steps.
        fits = length + stretch.STEPS <= min(self.context, self._turning_point)
        if records and fits and rows * (length + stretch.STEPS) * self.able.token_bytes <= RECORDED_BYTES:
            wave.begin_stretch()

    def _read(self, rows: list[Row], task: Task) -> Done:
        """From a shared prompt's cache where that saves work. Otherwise whole, which needs no cache and no mask."""
        whole, depth = [], self.depth if task.last_layer is None else task.last_layer + 1
        for group in self._waves_of(rows, HELD_PASSES * self._pass_tokens):
            once = sum({row.source: row.before.shape[1] for row in group}.values())
            shared_cost = once + len(group) * max(row.new.shape[1] for row in group)
            whole_cost = sum(row.length for row in group) * depth / self.depth
            if self.able.continues and self._can_share(group) and shared_cost < 0.8 * whole_cost:
                text = rectangle([row.new for row in group], "right")
                yield group, self._prefilled(group, task).extend(text, text[REAL], task, last=True)
            else:
                whole += group
        whole.sort(key=lambda row: row.length)
        for group in _runs(whole, self._turn_alike, self._pass_tokens):
            text = rectangle([row.whole for row in group], "right")
            wanted = text[REAL] * (np.arange(text.shape[2]) >= [[row.before.shape[1]] for row in group])
            yield group, Wave.empty(self.forward, len(group), False).extend(text, wanted, task, last=True)

    def _prefilled(self, group: list[Row], task: Task) -> Wave:
        """Each distinct prompt is computed once, and its cache copied to the rows that share it."""
        prompts = {row.source: row.before for row in group}
        text = rectangle(list(prompts.values()), "left")
        task, rows_a_pass = replace(task, states=False, last_layer=None), max(1, self._pass_tokens // text.shape[2])
        # Whole prompts, a few at a time, need no mask unless they are padded, and so get the fastest attention.
        parts = np.array_split(text, -(-len(prompts) // rows_a_pass) if self.forward.caches_only_keys else 1, axis=1)
        wave = Wave.joined([self._computed(part, task) for part in parts])
        if len(prompts) < len(group):
            index = {source: at for at, source in enumerate(prompts)}
            wave.keep([index[row.source] for row in group])
        return wave

    def _computed(self, text: np.ndarray, task: Task) -> Wave:
        wave = Wave.empty(self.forward, text.shape[1], grows=True)
        passes = -(-text[REAL].size // self._pass_tokens) if self.able.continues else 1
        for part in np.array_split(text, min(passes, max(1, text.shape[2] // 16)), axis=2):
            wave.extend(part, 0 * part[REAL], task)
        return wave

    def _waves_of(self, rows: list[Row], most_tokens: int | None) -> list[list[Row]]:
        runs = _runs(sorted(rows, key=lambda row: (row.before.shape[1], row.source)), self._can_pad, most_tokens)
        return [sorted(run, key=lambda row: row.first) for run in runs]

    def _can_pad(self, short: Row, long: Row) -> bool:
        """Each wave costs a pass at every step, so rows are parted only where padding would be most of the work."""
        most = 2 * short.before.shape[1] + 256 if self.able.pads and short.before.size else short.before.shape[1]
        return long.before.shape[1] <= most and self._turn_alike(short, long)

    def _turn_alike(self, one: Row, other: Row) -> bool:
        return (one.length > self._turning_point) == (other.length > self._turning_point)

    def _can_share(self, group: list[Row]) -> bool:
        return self.able.reorders and all(row.before.size and row.length <= self._turning_point for row in group)


def _runs(rows: list[Row], fits: Callable[[Row, Row], bool], most_tokens: int | None) -> list[list[Row]]:
    """Neighbours that each fit with the first of them, and that take at most so many tokens once padded."""
    runs: list[list[Row]] = []
    longest = 0
    for row in rows:
        longest = max(longest, row.length)
        if not runs or not fits(runs[-1][0], row) or (most_tokens and longest * (len(runs[-1]) + 1) > most_tokens):
            runs.append([])
            longest = row.length
        runs[-1].append(row)
    return runs


def _steering(work: Pass, codes: Tensor) -> tuple[Steer, list[int]]:
    batches: dict[torch.device, Batch] = {}

    def steer(layer: int, hidden: Tensor) -> Tensor:
        if (device := hidden.device) not in batches:
            batches[device] = replace(work.batch, by_token=codes.to(device).expand(4, -1), memo={})
        return work.steering.apply(layer, hidden, batches[device])

    return steer, work.steering.layers
