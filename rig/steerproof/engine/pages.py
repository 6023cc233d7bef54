"""The cache's room for answers, handed out a page at a time. Most answers stop well short of their limit."""

import numpy as np

from steerproof.engine.batch import Cache, FreeList

PAGE = 32  # tokens
GUARANTEED = 384  # rows; a step of fewer is bound by reading the weights


def pages_for(limit: int) -> int:
    """A row holds its last prompt token and its answer."""
    return limit // PAGE + 1


class Pages:
    """The oldest rows are guaranteed room to reach the limit. The others share the rest, and wait when it runs out."""

    def __init__(self, cache: Cache, pages: int, slots: int, limit: int) -> None:
        self.most = pages_for(limit)
        pages = max(self.most, min(pages, slots * self.most))
        first, _ = cache.extend(pages * PAGE, 0)
        self.span = range(first, first + pages * PAGE)  # of addresses
        self.free = FreeList(first + PAGE * np.arange(pages))
        self.guaranteed = min(GUARANTEED, pages // self.most)
        self.first_addresses = np.zeros((slots, self.most), dtype=np.int64)
        self.held = np.zeros(slots, dtype=np.int64)

    def grant(self, slots: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Whether each may run its step. `slots` has all that are in use, the oldest first.

        A row gets room for one token more, since capture runs the last one, and must change no other row's turn.
        """
        granted = self.held[slots] * PAGE > steps + 1
        oldest, others = np.split(np.flatnonzero(~granted), [np.count_nonzero(~granted[: self.guaranteed])])
        spare = len(self.free) - (self.most - self.held[slots[: self.guaranteed]]).sum()
        chosen = np.concatenate([oldest, others[:spare]])
        self.first_addresses[slots[chosen], self.held[slots[chosen]]] = self.free.take(len(chosen))
        self.held[slots[chosen]] += 1
        granted[chosen] = True
        return granted

    def addresses(self, slots: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return self.first_addresses[slots, steps // PAGE] + steps % PAGE

    def release(self, slot: int) -> None:
        self.free.give(self.first_addresses[slot, : self.held[slot]])
        self.held[slot] = 0
