"""Compute each prompt once, up to its last token, for all the rows whose steering leaves it the same."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from steerproof.engine.batch import BLANK, SCRATCH, Cache, FreeList, Segment
from steerproof.engine.network import Network, lay_out
from steerproof.engine.prefixes import Prefix, prefix_tree
from steerproof.engine.shapes import GROWTH, Shapes
from steerproof.engine.steering import Steering, Steers
from steerproof.errors import SteerproofError

# A recurrent model needs a pass and a whole state for each shared part, so only a few long ones pay.
SHORTEST_SHARED, SHARED_LEVELS = 48, 2
FEW_TOKENS = {True: 256, False: 2048}  # on a CPU or not: too few for a pass of their own


@dataclass(frozen=True)
class TokenRow:
    """A request as tokens."""

    prompt: tuple[int, ...]
    steers: Steers = ()
    seed: int = 0
    limit: int = 0  # in decoding, the most tokens to generate
    answer: tuple[int, ...] = ()  # in reading, the tokens given

    @cached_property
    def prefix_key(self) -> tuple[tuple[int, ...], Steers]:
        """All that decides the prompt's states before its last token."""
        early = (steer for steer in self.steers if steer.span[0] is None or steer.span[0] < 0)
        return self.prompt[:-1], tuple(early)

    def not_finite(self, what: str) -> SteerproofError:
        if not self.steers:
            return SteerproofError(
                f"The model gave NaN or infinite {what} with no steering. Check its weights and dtype."
            )
        return SteerproofError(
            f"The model gave NaN or infinite {what} under {', '.join(map(repr, self.steers))}. "
            "Lower the dose; if that does not help, check the weights and dtype."
        )


def running_order(rows: Sequence[TokenRow]) -> list[int]:
    """Like rows side by side, the unsteered first. It ignores the order given, so that cannot change the rounding."""

    def key(row: TokenRow) -> tuple[object, ...]:
        tokens, early = row.prefix_key
        steers = ([steer.digest for steer in each] for each in (early, row.steers))
        return tokens, next(steers), row.prompt[-1], row.answer, row.seed, next(steers)

    return sorted(range(len(rows)), key=lambda index: key(rows[index]))


def prefix_lengths(rows: Iterable[TokenRow]) -> list[int]:
    return [len(tokens) + 1 for tokens, _ in {row.prefix_key for row in rows}]


class Prompts:
    """Hands out rows in running order, each with its prefix in the cache."""

    def __init__(self, network: Network, rows: Sequence[TokenRow], shapes: Shapes, last_layer: int) -> None:
        self.network, self.pass_tokens, self.last_layer = network, shapes.pass_tokens, last_layer
        self.order = order = running_order(rows)
        self.steering = Steering((rows[index].steers for index in order), network.devices)
        groups = [list(group) for _, group in groupby(order, key=lambda index: rows[index].prefix_key)]
        sharing = (SHORTEST_SHARED, 0 if network.padded else SHARED_LEVELS) if network.recurrent else (1, math.inf)
        prefixes = prefix_tree([self._text(rows[group[0]]) for group in groups], *sharing)
        self.upcoming = deque(zip(prefixes, groups, strict=True))
        for prefix, group in self.upcoming:
            for part in prefix.lineage():
                part.unstarted += len(group)
                part.unfinished += len(group)
        self.ready: deque[tuple[int, Prefix]] = deque()
        self.idle: dict[Prefix, None] = {}  # in the cache for later rows alone, and so the first to make room

        self._carried: list[Segment] = []
        self._may_carry = 0 if network.recurrent else FEW_TOKENS[network.device.type == "cpu"] - len(rows)

        self.longest = max(len(row.prompt) for row in rows)
        states = shapes.prompt_states + SHARED_LEVELS if network.recurrent else 0
        self.cache = Cache(max(shapes.prompt_places, self.longest), SCRATCH + 1 + states)
        self.free_addresses = FreeList(np.arange(self.cache.addresses, dtype=np.int32))
        self.free_states = FreeList(np.arange(SCRATCH + 1, self.cache.states))

    @property
    def needs_pass(self) -> bool:
        """Whether the next row's prefix is still to be computed, perhaps where finished rows had theirs."""
        return bool(self.upcoming) and not self.ready

    def peek(self) -> tuple[int, Prefix] | None:
        """The next row's index and prefix, or None if there is none or the cache has no room for it yet."""
        if self.needs_pass:
            self._compute_ahead()
        return self.ready[0] if self.ready else None

    def take(self) -> tuple[int, Prefix] | None:
        return self.ready.popleft() if self.peek() else None

    def carried(self) -> list[Segment]:
        """A small shard's prefixes are not computed yet: the first pass that needs them must run these as well."""
        segments, self._carried = self._carried, []
        return segments

    def segment(self, prefix: Prefix, steers: Steers, inputs: Sequence[int], addresses: np.ndarray) -> Segment:
        """A row from its last prompt token on, with the addresses of those tokens."""
        tokens, early = prefix.text.T
        codes = self.steering.codes(steers, 0, len(inputs))
        lowest = min(self.steering.lowest_layer(early), self.steering.lowest_layer(codes))
        whole = np.concatenate([tokens, inputs]), np.concatenate([prefix.addresses, addresses])
        return Segment(*whole, codes, prefix.state, SCRATCH, lowest)

    def started(self, prefix: Prefix) -> None:
        for part in prefix.lineage():
            part.unstarted -= 1
            if not part.unstarted:
                self._free_state(part)

    def finished(self, prefix: Prefix) -> None:
        for part in prefix.lineage():
            part.unfinished -= 1
            part.in_use -= 1
            if not part.unfinished:
                self._evict(part)
            elif not part.in_use:
                self.idle[part] = None

    def _text(self, row: TokenRow) -> np.ndarray:
        tokens = np.array(row.prompt[:-1], dtype=np.int64)
        return np.stack([tokens, self.steering.codes(row.steers, -len(tokens), 0)], axis=1)

    def _compute_ahead(self) -> None:
        """One pass over as many of the next prefixes as fit, so that filling a slot seldom costs a pass."""
        passes: dict[int, list[Segment]] = defaultdict(list)
        used, latest = 0, np.zeros(0)
        while self.upcoming:
            prefix, group = self.upcoming[0]
            lineage = list(prefix.lineage())
            missing = [part for part in reversed(lineage) if not part.cached]
            tokens = sum(len(part.text) - part.start for part in missing)
            limit = self.pass_tokens * (GROWTH if np.array_equal(prefix.text[:, 0], latest) else 1)
            if used and tokens and used + tokens > limit:
                break
            if not self._fits(tokens, len(missing)) and not self.ready:
                for part in [part for part in self.idle if part not in lineage]:
                    self._evict(part)
            if not self._fits(tokens, len(missing)):
                break
            for part in missing:
                # A layer writes all its keys before it reads any, but a recurrent state must be there beforehand.
                passes[part.level if self.network.recurrent else 0].append(self._allocate(part))
            for part in lineage:
                part.in_use += len(group)
                self.idle.pop(part, None)
            used, latest = used + tokens, prefix.text[:, 0]
            self.ready.extend((index, prefix) for index in group)
            self.upcoming.popleft()
        if not self.upcoming and used < self._may_carry:
            self._carried = passes.pop(0, [])
        self._may_carry = 0
        for _, segments in sorted(passes.items()):
            work, _ = lay_out(self.network, segments, self.cache, self.steering)
            self.network.run(replace(work, last_layer=self.last_layer, keys_only=True))

    def _fits(self, tokens: int, prefixes: int) -> bool:
        return tokens <= len(self.free_addresses) and prefixes * self.network.recurrent <= len(self.free_states)

    def _allocate(self, prefix: Prefix) -> Segment:
        parent, (tokens, codes) = prefix.parent, prefix.text.T
        assert parent is not None, "the root is always cached"
        prefix.addresses = np.concatenate([parent.addresses, self.free_addresses.take(len(tokens) - prefix.start)])
        prefix.state = int(self.free_states.take(1)[0]) if self.network.recurrent else BLANK
        prefix.cached = True
        lowest = self.steering.lowest_layer(codes)
        return Segment(tokens, prefix.addresses, codes[prefix.start :], parent.state, prefix.state, lowest)

    def _evict(self, prefix: Prefix) -> None:
        self.free_addresses.give(prefix.addresses[prefix.start :])
        self._free_state(prefix)
        self.idle.pop(prefix, None)
        prefix.cached = False

    def _free_state(self, prefix: Prefix) -> None:
        if prefix.state != BLANK:
            self.free_states.give(np.array([prefix.state]))
            prefix.state = BLANK
