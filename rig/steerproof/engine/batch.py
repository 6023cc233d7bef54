"""One forward pass: the new tokens of many rows laid end to end, with no padding, and the cache behind them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

BLANK, SCRATCH = 0, 1  # recurrent states: all zeros and never written; written and never read


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """A copy from pinned memory does not wait for the card, so the host can prepare work while the card does it."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def download(tensor: Tensor) -> Callable[[], np.ndarray]:
    """Queue a copy to the host. The result waits for that alone, so the card can go on with later work."""
    if not tensor.is_cuda:
        return tensor.cpu().numpy
    copy, copied = tensor.to("cpu", non_blocking=True), torch.cuda.current_stream(tensor.device).record_event()

    def wait() -> np.ndarray:
        copied.synchronize()
        return copy.numpy()

    return wait


@dataclass(eq=False)
class Cache:
    """Keys and values, at one address a token, so that rows share a prompt by pointing at the same addresses."""

    addresses: int
    states: int
    keys_values: dict[int, Tensor] = field(default_factory=dict)
    recurrent: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def extend(self, addresses: int, states: int) -> tuple[int, int]:
        """Add room, before the first pass. Returns the first new address and state."""
        first = self.addresses, self.states
        self.addresses += addresses
        self.states += states
        return first

    def attention_pool(self, layer: int, key: Tensor) -> Tensor:
        """[address, key or value, head, dim], made on first use, where the layer's keys are."""
        if layer not in self.keys_values:
            self.keys_values[layer] = key.new_empty(self.addresses, 2, key.shape[1], key.shape[3])
        return self.keys_values[layer]

    def recurrent_pools(self, net: Any, like: Tensor) -> tuple[Tensor, Tensor]:
        """A DeltaNet's last convolution inputs, [state, token, channel], and its memory, [state, head, key, value]."""
        if net.layer_idx not in self.recurrent:
            self.recurrent[net.layer_idx] = (
                like.new_zeros(self.states, net.conv_kernel_size - 1, net.conv_dim),
                like.new_zeros(self.states, net.num_v_heads, net.head_k_dim, net.head_v_dim, dtype=torch.float32),
            )
        return self.recurrent[net.layer_idx]


class FreeList:
    """The unused ones among some of the cache's addresses, pages or states."""

    def __init__(self, members: np.ndarray) -> None:
        self._stack, self._size = members[::-1].copy(), len(members)

    def __len__(self) -> int:
        return self._size

    def take(self, count: int) -> np.ndarray:
        self._size -= count
        return self._stack[self._size : self._size + count][::-1].copy()

    def give(self, members: np.ndarray) -> None:
        self._stack[self._size : self._size + len(members)] = members[::-1]
        self._size += len(members)


@dataclass(frozen=True, eq=False)
class Segment:
    """The last tokens of one sequence."""

    tokens: np.ndarray  # of the whole sequence
    addresses: np.ndarray  # likewise
    codes: np.ndarray  # of the tokens to run: what steers each, as Steering numbers it
    source: int = BLANK  # the recurrent state to start from
    target: int = SCRATCH  # and the one to leave the result in
    steered_from: int = 0  # the lowest layer that is steered anywhere in the sequence

    def __len__(self) -> int:
        return len(self.codes)


@dataclass
class Batch:
    by_token: Tensor  # [4, token]: id, position, row of the table, steering code
    by_segment: Tensor  # [4, segment]: first token, length, source state, target state
    table: Tensor  # [row, position] -> address
    cache: Cache
    spans: np.ndarray | None = None  # on the host, [2, segment]: first position and length; None in a decode step
    # For segments that sit this pass out because one in it equals them: [2, n], what to copy and where to.
    address_copies: Tensor | None = None
    state_copies: Tensor | None = None
    memo: dict[Any, Any] = field(default_factory=dict)  # what every layer would otherwise work out again

    @classmethod
    def of(cls, segments: Sequence[Segment], cache: Cache, device: torch.device) -> "Batch":
        lengths, ends = np.array([(len(segment), len(segment.tokens)) for segment in segments]).T
        firsts = lengths.cumsum() - lengths
        table = np.zeros((len(segments), ends.max()), dtype=np.int32)
        for row, segment in enumerate(segments):
            table[row, : len(segment.addresses)] = segment.addresses
        by_token = [
            np.concatenate([segment.tokens[-len(segment) :] for segment in segments]),
            np.arange(lengths.sum()) + (ends - lengths - firsts).repeat(lengths),
            np.arange(len(segments)).repeat(lengths),
            np.concatenate([segment.codes for segment in segments]),
        ]
        by_segment = [firsts, lengths, *zip(*((segment.source, segment.target) for segment in segments), strict=True)]
        tokens, spans, addresses = (upload(np.asarray(array), device) for array in (by_token, by_segment, table))
        return cls(tokens, spans, addresses, cache, np.stack([ends - lengths, lengths]))

    def __post_init__(self) -> None:
        self.tokens, self.positions, self.rows, self.codes = self.by_token

    @cached_property
    def addresses(self) -> Tensor:
        """Where each token's key and value go."""
        return self.table[self.rows, self.positions].long()

    def pieces(self, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The segments in pieces of at most `size` tokens: each one's first token, its position, and its length."""
        positions, lengths = (
            np.stack([self.positions.cpu(), self.by_segment[1].cpu()]) if self.spans is None else self.spans
        )
        counts = -(-lengths // size)
        offsets = size * (np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts))
        firsts = (lengths.cumsum() - lengths).repeat(counts) + offsets
        return firsts, positions.repeat(counts) + offsets, np.minimum(size, lengths.repeat(counts) - offsets)

    def to(self, device: torch.device) -> "Batch":
        if device == self.table.device:
            return self
        if device not in self.memo:
            parts = ("by_token", "by_segment", "table", "address_copies", "state_copies")
            moved = {name: part.to(device) for name in parts if (part := getattr(self, name)) is not None}
            self.memo[device] = replace(self, **moved, memo={})
        return self.memo[device]
