"""Score steered answers under the unsteered model as they finish, which is how their coherence is told.

Up to its first steered layer, a row computes what the unsteered model would on the same tokens. That layer's output
is kept from decoding, so only the blocks above it run again. It changes neither the schedule nor any token.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from steerproof.engine.batch import Batch, Segment, upload
from steerproof.engine.network import Network, Observer, Pass
from steerproof.engine.pages import Pages
from steerproof.engine.prefixes import Prefix
from steerproof.engine.prompts import Prompts, TokenRow
from steerproof.engine.scoring import log_probabilities

NONE = -1  # the layer of a row that is not scored
ROOM_SHARE = 8  # a pass's keys take at most one part in so many of what the answers' do
WAITING_PASSES = 4


class Finished(NamedTuple):
    row: int
    prompt_addresses: np.ndarray
    tokens: list[int]


def can_score(network: Network) -> bool:
    """A recurrent state is gone by then, and some upper blocks need the keys of lower ones."""
    return network.can_share_trunk and not network.recurrent


def is_steered_late(row: TokenRow) -> bool:
    """Whether it is steered, and only from its last prompt token on. Otherwise the prompt would have to run again."""
    return bool(row.steers) and not row.prefix_key[1]


def token_bytes(network: Network) -> int:
    """What it adds for each token of the cache."""
    return network.width * network.dtype.itemsize + network.cache_bytes[0] // ROOM_SHARE


class Unsteered:
    def __init__(
        self, network: Network, rows: Sequence[TokenRow], prompts: Prompts, pages: Pages, pass_tokens: int
    ) -> None:
        self.network, self.rows, self.prompts, self.pages = network, rows, prompts, pages
        self.layers = [self._lowest_layer(row) if is_steered_late(row) else NONE for row in rows]
        self.room = max(min(pass_tokens, len(pages.span) // ROOM_SHARE), *(row.limit for row in rows))
        self.first_address, _ = prompts.cache.extend(self.room, 0)
        # By address, and one more for the rows that keep nothing at a layer.
        self.kept = torch.empty(len(pages.span) + 1, network.width, dtype=network.dtype, device=network.device)
        self.waiting: dict[int, list[Finished]] = defaultdict(list)
        self.waiting_tokens = 0
        self.states: dict[int, Tensor] = {}  # of the waiting rows
        self.in_pages: dict[int, np.ndarray] = {}  # or else where in `kept` they still lie
        self.queued: list[tuple[list[tuple[int, int]], Callable[[], np.ndarray]]] = []
        self._wanted = set(self.layers)

    def keeper(self, layers: Tensor, addresses: Tensor) -> Observer:
        """For a step whose rows have these layers and addresses."""

        def keep(layer: int, hidden: Tensor) -> None:
            if layer in self._wanted:
                at = torch.where(layers == layer, addresses - self.pages.span.start, len(self.kept) - 1)
                self.kept.index_copy_(0, at, hidden.to(at.device))

        return keep

    def add(self, index: int, slot: int, prefix: Prefix, tokens: list[int]) -> None:
        """A finished row, before its pages are released."""
        if self.layers[index] == NONE or not tokens:
            return
        self.in_pages[index] = self.pages.addresses(np.array([slot]), np.arange(len(tokens))) - self.pages.span.start
        self.waiting[self.layers[index]].append(Finished(index, prefix.addresses, tokens))
        self.waiting_tokens += len(tokens)
        if self.waiting_tokens >= WAITING_PASSES * self.room:
            self.run_waiting()

    def leave_pages(self) -> None:
        """Copy the finished rows' states, before another step may write over them."""
        if rows := list(self.in_pages.values()):
            states = self.kept.index_select(0, upload(np.concatenate(rows), self.kept.device))
            self.states.update(zip(self.in_pages, states.split(list(map(len, rows))), strict=True))
            self.in_pages.clear()

    def logprobs(self) -> dict[int, float]:
        """By row, the mean a token. One that is not finite is left for a reading, which says why."""
        self.run_waiting()
        found: dict[int, float] = {}
        for members, wait in self.queued:
            indices, lengths = zip(*members, strict=True)
            means = np.add.reduceat(wait(), np.cumsum([0, *lengths[:-1]])) / lengths
            found |= {index: mean for index, mean in zip(indices, means.tolist(), strict=True) if np.isfinite(mean)}
        return found

    def run_waiting(self) -> None:
        """It must be called before the finished rows' prompts are written over."""
        self.leave_pages()
        for layer, waiting in self.waiting.items():
            while waiting:
                count = int(np.cumsum([len(each.tokens) for each in waiting]).searchsorted(self.room, side="right"))
                self._run(layer, waiting[:count])
                del waiting[:count]
        self.waiting_tokens = 0

    def _lowest_layer(self, row: TokenRow) -> int:
        return min(min(steer.layers(self.network.depth)) for steer in row.steers)

    def _run(self, layer: int, members: list[Finished]) -> None:
        segments, address = [], self.first_address
        for index, prompt_addresses, tokens in members:
            text, own = np.array([*self.rows[index].prompt, *tokens[:-1]]), address + np.arange(len(tokens))
            segments.append(Segment(text, np.concatenate([prompt_addresses, own]), 0 * own))
            address += len(tokens)
        batch = Batch.of(segments, self.prompts.cache, self.network.device)
        states = torch.cat([self.states.pop(each.row) for each in members])
        hidden = self.network.run(Pass(batch, self.prompts.steering, start=(layer, states[None])))
        targets = np.concatenate([each.tokens for each in members])
        wait = log_probabilities(self.network, hidden, np.arange(len(targets)), targets)
        self.queued.append(([(each.row, len(each.tokens)) for each in members], wait))
