"""Hand over a long shard's answers in parts, so that a kill does not lose them all."""

import time
from collections import deque
from collections.abc import Callable, Iterable

from steerproof.engine.rows import Answer

# Seconds to the first part, by kind of device. Most shards end sooner, and a CPU's are cut short enough to stay whole.
FIRST = {"cuda": 40.0}
LATER = 10.0


class Parts:
    """Only rows that began before every unfinished one go.

    Were all finished rows kept, a run after a kill would draw the long answers again and keep the short ones.
    """

    def __init__(self, order: Iterable[int], device: str, hand_over: Callable[[dict[int, Answer]], None]) -> None:
        self._order, self._hand_over = deque(order), hand_over
        self._due = time.monotonic() + FIRST.get(device, float("inf"))

    def offer(self, finished: dict[int, Answer]) -> None:
        if self._order and self._order[0] in finished and time.monotonic() >= self._due:
            part = {}
            while self._order and self._order[0] in finished:
                index = self._order.popleft()
                part[index] = finished[index]
            self._hand_over(part)
            self._due = time.monotonic() + LATER
