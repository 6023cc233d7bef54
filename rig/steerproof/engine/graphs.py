"""Replay a decode step, or its sampling alone, as a CUDA graph, one for each shape."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor

# Few, since each is recorded afresh for a shard. cuBLAS takes longer over 320 or 448 rows than over the next size here.
SIZES = (16, 32, 64, 128, 192, 256, 384, 512, 640, *range(768, 4096, 256))
PAD_UP_TO = 256  # a smaller step's time is mostly in reading the weights; in a larger one, padding is wasted work
Result = TypeVar("Result")


def padded_size(rows: int, slots: int) -> int:
    return min(slots, next((size for size in SIZES if size >= rows), slots))


def padded_width(keys: int) -> int:
    """Four widths for each doubling."""
    unit = max(64, 2 ** keys.bit_length() // 8)
    return -(-keys // unit) * unit


def rows_to_run(rows: int, slots: int) -> int:
    """How many of these rows go in a step. In a large one a few wait their turn, so that none is padding."""
    if rows <= PAD_UP_TO or rows == slots:
        return rows
    return max(size for size in SIZES if size <= rows)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for good: cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)


class Graphs:
    def __init__(self, device: torch.device) -> None:
        self.stream = _side_stream(device)
        self.pool = torch.cuda.graph_pool_handle()
        self.seen: set[Hashable] = set()
        self.recorded: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor], Any]] = {}

    def run(self, work: Callable[..., Result], shape: Hashable, *given: Tensor) -> Result:
        """`work(*given)`, which is the same work whenever `shape` is. The result is good until the next call."""
        if shape not in self.seen:  # the first time compiles, and many shapes never come again
            self.seen.add(shape)
            return self._aside(lambda: work(*given))
        if not self.recorded:
            # Earlier shards' graphs hold their memory until now, and nothing can be freed in the midst of recording.
            torch.cuda.empty_cache()
        if shape not in self.recorded:
            graph, inputs = torch.cuda.CUDAGraph(), [each.clone() for each in given]
            self.recorded[shape] = graph, inputs, self._aside(lambda: self._record(graph, work, inputs))
        graph, inputs, outputs = self.recorded[shape]
        for recorded, each in zip(inputs, given, strict=True):
            recorded.copy_(each)
        graph.replay()
        return outputs

    def _aside(self, work: Callable[[], Result]) -> Result:
        """On the stream that records, since the default one cannot."""
        usual = torch.cuda.current_stream(self.stream.device)
        self.stream.wait_stream(usual)
        try:
            with torch.cuda.stream(self.stream):
                return work()
        finally:
            usual.wait_stream(self.stream)

    def _record(self, graph: torch.cuda.CUDAGraph, work: Callable[..., Result], inputs: list[Tensor]) -> Result:
        graph.capture_begin(self.pool, capture_error_mode="thread_local")  # a judge may be at work in a thread
        try:
            return work(*inputs)
        finally:
            graph.capture_end()
