"""Rough time and memory for a model, from its configuration alone."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steerproof.engine import hardware

# Arithmetic a second that whole stages reach on an H100. docs/performance.md has the runs behind them.
H100_GENERATING, H100_READING = 4e14, 6.5e14
H100_CROWDED, CROWDING_PARAMETERS = 1.3e14, 15e9  # larger weights leave room for only a small batch
CPU_GENERATING, CPU_READING = 0.65, 0.85  # as a share of a large matrix product's rate
LARGEST_FOR_CPU = 3e9  # a plan for a larger model is a plan for a pod, wherever it is made
TYPICAL_ANSWER = 300  # tokens, where the limit allows it
CHEAP_ROWS = 640  # past so many, a card's decode step takes longer in proportion to its rows
KEY_BYTES = 1e-5  # in the cache, for each token and parameter of a typical model


@dataclass(frozen=True)
class Cost:
    parameters: float
    active: float  # those that one token uses: fewer in a mixture of experts
    dtype: str

    def seconds(self, generated: int, read: int) -> float:
        if self._on_gpu:
            generating = H100_CROWDED if self.parameters > CROWDING_PARAMETERS else H100_GENERATING
            return 2 * self.active * (generated / generating + read / H100_READING)
        return 2 * self.active * (generated / CPU_GENERATING + read / CPU_READING) / self._cpu_rate

    def cheap_rows(self, limit: int, cards: Sequence[hardware.Gpu]) -> int:
        """Up to so many answers take these cards much less time in one batch than in two."""
        room = 0.9 * sum(card.gib for card in cards) * 2**30 - self.parameters * (4 if self.dtype == "float32" else 2)
        return max(0, min(CHEAP_ROWS, int(room / (KEY_BYTES * self.parameters * limit))))

    def assumptions(self) -> list[str]:
        gib = self.parameters * (4 if self.dtype == "float32" and not self._on_gpu else 2) / 2**30
        batch = "most of the rest of the card" if self._on_gpu else "about 2 GiB more"
        machine = (
            "one H100" if self._on_gpu else f"this CPU, which multiplies at {self._cpu_rate / 1e9:.0f} GFLOP/s just now"
        )
        return [
            f"Memory: about {gib:.1f} GiB for {self.parameters / 1e9:.2f}B parameters, and {batch} for the batch.",
            f"Times are for {machine}. An answer is taken to reach its token limit or {TYPICAL_ANSWER} tokens.",
        ]

    @cached_property
    def _on_gpu(self) -> bool:
        return bool(hardware.gpus()) or self.parameters > LARGEST_FOR_CPU

    @cached_property
    def _cpu_rate(self) -> float:
        matrix, fastest = np.random.default_rng(0).random((1024, 1024), np.float32), float("inf")
        for _ in range(5):
            began = time.perf_counter()
            matrix @ matrix
            fastest = min(fastest, time.perf_counter() - began)
        return 2 * len(matrix) ** 3 / fastest
