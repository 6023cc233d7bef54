"""One decode step on the device. It feeds itself each row's last token, so the host need not wait to queue the next."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from steerproof.engine.batch import SCRATCH, Batch, Segment, download, upload
from steerproof.engine.graphs import PAD_UP_TO, Graphs, padded_size, padded_width
from steerproof.engine.network import Network, Observer, Pass, lay_out
from steerproof.engine.prompts import Prompts
from steerproof.engine.rows import Sampling
from steerproof.engine.sampling import sample
from steerproof.engine.unsteered import NONE, Unsteered

# What the device is told about a slot: Batch.by_token, Batch.by_segment, the random stream, where its keys go, and
# the layer whose output is kept for the unsteered model.
COLUMNS = TOKEN, POSITION, SLOT, CODE, FIRST, LENGTH, SOURCE, TARGET, KEY, STEP, ADDRESS, KEPT = range(12)


class Stepper:
    def __init__(
        self,
        network: Network,
        prompts: Prompts,
        slots: int,
        sampling: Sampling,
        stops: Collection[int],
        capture: Sequence[int],
        unsteered: Unsteered | None,
    ) -> None:
        self.unsteered = unsteered
        self.network, self.prompts, self.slots, self.capture = network, prompts, slots, capture
        self.temperature, device = sampling.temperature, network.device
        self.graphs = Graphs(device) if network.graphs and not prompts.steering.has_edits else None
        # Where the host launches each operation of a step, those of sampling at least can be recorded.
        head = network.head.weight.device
        self.sampling_graphs = Graphs(head) if head.type == "cuda" and not self.graphs else None
        # One slot more, for the rows that pad a step to a recorded size.
        spare, _ = prompts.cache.extend(1, 0)
        self.padding = np.zeros((len(COLUMNS), 1), dtype=np.int64)
        self.padding[[SLOT, LENGTH, SOURCE, TARGET, ADDRESS, KEPT], 0] = slots, 1, SCRATCH, SCRATCH, spare, NONE
        width = prompts.longest + sampling.max_new_tokens
        self.table = torch.zeros(slots + 1, self._width(width), dtype=torch.int32, device=device)
        self.latest = torch.zeros(slots + 1, dtype=torch.int64, device=device)
        self.stops = torch.tensor(sorted(stops), dtype=torch.int64, device=device)
        # For each slot: the last prompt token's state, the sum of the answer's, and the latest token's.
        self.states = {
            layer: torch.zeros(slots + 1, 3, network.width, device=network.devices[layer]) for layer in capture
        }

    def point(self, slots: Sequence[int], prompts: Sequence[np.ndarray]) -> None:
        """Give each of these slots the addresses of its prompt."""
        rows = np.zeros((len(slots), max(map(len, prompts))), dtype=np.int32)
        for row, addresses in zip(rows, prompts, strict=True):
            row[: len(addresses)] = addresses
        device = self.table.device
        self.table[:, : rows.shape[1]].index_copy_(0, upload(np.array(slots), device), upload(rows, device))

    def launch(self, columns: np.ndarray, segments: Sequence[Segment] = ()) -> Callable[[], np.ndarray]:
        """Queue a step. The result waits for it, and gives [2, row]: each row's token, and its log-probability.

        A first step that has prefixes to compute is given whole, as `segments`: each row's, and then those.
        """
        network, graphs, rows = self.network, None if segments else self.graphs, columns.shape[1]
        size = padded_size(rows, self.slots) if graphs else rows
        # The kernels read only each row's own keys. Plain torch reads the table's whole width.
        width = self.table.shape[1] if network.has_kernels else self._width(int(columns[POSITION].max()) + 1)
        columns = np.concatenate([columns, self.padding.repeat(size - rows, axis=1)], axis=1)
        columns[FIRST] = np.arange(size)
        inputs, step = upload(columns, network.device), partial(self._step, width, segments)
        wait = download(graphs.run(step, (size, width), inputs) if graphs else step(inputs))
        return lambda: wait()[:, :rows]

    def take_states(self, slots: np.ndarray) -> np.ndarray:
        """[slot, 3, layer, width], which leaves those slots clear for their next rows."""
        taken, index = {}, upload(slots, self.network.device)
        for layer, states in self.states.items():
            taken[layer] = states[index.to(states.device)].to(index.device)
            states.index_fill_(0, index.to(states.device), 0)
        return torch.stack([taken[layer] for layer in self.capture], dim=2).cpu().numpy()

    def _width(self, keys: int) -> int:
        return padded_width(keys) if self.graphs and not self.network.has_kernels else keys

    def _step(self, width: int, segments: Sequence[Segment], columns: Tensor) -> Tensor:
        """Without an Edit or segments it never waits for a result, so it can be recorded."""
        network, prompts, slots = self.network, self.prompts, columns[SLOT]
        columns[TOKEN] = torch.where(columns[STEP] > 0, self.latest[slots], columns[TOKEN])
        self.table[slots, columns[POSITION]] = columns[ADDRESS].int()
        own: Tensor | slice = slice(None)
        if segments:
            work, firsts = lay_out(network, segments, prompts.cache, prompts.steering)
            own = upload(np.array(firsts[: len(slots)]), network.device)
        else:
            batch = Batch(columns[:FIRST], columns[FIRST:KEY], self.table[:, :width], prompts.cache)
            work = Pass(batch, prompts.steering)

        def of_rows(observe: Observer) -> Observer:
            return observe if isinstance(own, slice) else lambda at, hidden: observe(at, hidden[own.to(hidden.device)])

        if self.states:
            work = replace(work, observe=of_rows(self._observer(columns)))
        if self.unsteered:
            work = replace(work, before_steering=of_rows(self.unsteered.keeper(columns[KEPT], columns[ADDRESS])))
        hidden = network.run(work)
        return self._sample(hidden if isinstance(own, slice) else hidden[own.to(hidden.device)], columns)

    def _sample(self, hidden: Tensor, columns: Tensor) -> Tensor:
        network = self.network
        parts = -(-len(hidden) // network.logit_rows)
        streams = columns[KEY:ADDRESS].to(network.head.weight.device).tensor_split(parts, dim=1)
        if self.sampling_graphs and parts == 1 and (rows := len(hidden)) <= PAD_UP_TO:
            logits, stream, size = network.logits(hidden), streams[0], padded_size(rows, self.slots)
            if size > rows:
                logits, stream = pad(logits, (0, 0, 0, size - rows)), pad(stream, (0, size - rows))
            picks = self.sampling_graphs.run(self._pick, size, logits, stream)[:, :rows]
        else:
            pairs = zip(hidden.tensor_split(parts), streams, strict=True)
            picks = torch.cat([self._pick(network.logits(part), stream) for part, stream in pairs], dim=1)
        self.latest[columns[SLOT]] = picks[0].to(self.latest)
        return picks

    def _pick(self, logits: Tensor, streams: Tensor) -> Tensor:
        return sample(logits, self.temperature, streams[0], streams[1], self.network.block_mass)

    def _observer(self, columns: Tensor) -> Observer:
        # A row that has stopped may run one more step before the host hears of it. That goes to the spare slot.
        answering = columns[STEP] > 0
        stopped = answering & (columns[TOKEN, :, None] == self.stops).any(1)
        first = 3 * columns[SLOT].masked_fill(stopped, self.slots)
        summed, latest = first + answering, first + 2

        def observe(layer: int, hidden: Tensor) -> None:
            if layer in self.states:
                states, exact = self.states[layer].flatten(0, 1), hidden.float()
                states.index_add_(0, summed.to(hidden.device), exact)
                states.index_copy_(0, latest.to(hidden.device), exact)

        return observe
