"""How much runs at once. It follows from the rows and the kind of card, never from free memory, so text repeats."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import torch

from steerproof.engine.network import Network
from steerproof.engine.pages import GUARANTEED, PAGE, pages_for
from steerproof.errors import InputError

GIB = 2**30
# Past these, a larger batch is no faster for each token.
SLOTS = {"cpu": 256, "cuda": 4096}
PASS_TOKENS = {"cpu": 1024, "cuda": 8192}
PADDED_PASS_TOKENS = 4096  # the general path holds the logits of a whole pass
GROWTH = 3  # a pass may be so many times as long, to keep rows together that share their lower blocks
TYPICALLY_HELD = 128  # tokens a row at the fullest moment, by which many short answers have left
SHARD_ROWS = {"cpu": 512, "cuda": 4096}  # at most
OPERATIONS_A_MINUTE = {"cpu": 10**13, "cuda": 2 * 10**16}  # on two cores, and on a card half as fast as an H100


@dataclass(frozen=True)
class Shapes:
    slots: int  # rows at once
    pass_tokens: int  # tokens in one pass over prompts or given answers
    prompt_places: int  # prompt tokens held in the cache; stored shards know it by this name
    prompt_states: int  # a recurrent model's prompts held ready to start from
    answer_pages: int | None = None  # in the cache; None is enough for every slot's longest answer

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Shapes":
        given = {name: size for name, size in saved.items() if size is not None}
        try:
            if all(isinstance(size, int) and size > 0 for size in given.values()):
                return cls(**given)
        except TypeError:
            pass
        raise InputError(f"These are not a generation's shapes: {saved}. Pass its `shapes` unchanged.")

    def halved(self) -> "Shapes":
        slots, *others = (size and max(1, size // 2) for size in astuple(self))
        return Shapes(slots, *others)


def plan_decoding(
    network: Network, prompts: Sequence[int], rows: int, limit: int, cap: int | None, more_bytes: int = 0
) -> Shapes:
    """`prompts` has the length of each distinct prompt. `more_bytes` are needed for each token, besides its keys."""
    kind, room = _kind(network), _cache_room(network)
    token, state = network.cache_bytes[0] + more_bytes, network.cache_bytes[1]
    most = min(rows, SLOTS[kind], cap or rows)
    if network.padded:  # each row has a copy of its prompt, as long as the longest
        slots = _even(rows, min(most, room // max(1, token * (limit + 1 + max(prompts)) + state)))
        return Shapes(slots, min(PASS_TOKENS[kind], PADDED_PASS_TOKENS), slots * max(prompts), slots)

    # A fixed part of the room holds prompts, all of them if they are few. Each row brings its share of the rest.
    states = min(len(prompts), SLOTS[kind], max(1, room // 8 // max(1, state)))
    held = min(sum(prompts), room // 16 // max(1, token))
    share = -(-(sum(prompts) - held) // rows)
    room -= states * state + held * token

    def row_bytes(pages: int) -> int:
        return max(1, token * (PAGE * pages + share) + state)

    longest, typical = pages_for(limit), pages_for(min(limit, TYPICALLY_HELD))
    slots = max(1, min(most, room // row_bytes(longest)))
    slots = _even(rows, slots) if kind == "cpu" else slots
    pages = slots * longest
    if kind == "cuda" and GUARANTEED < slots < most:
        # With more rows at once, fewer long answers are left to finish on an idle card.
        slots = min(most, GUARANTEED + (room - GUARANTEED * row_bytes(longest)) // row_bytes(typical))
        pages = min(slots * longest, (room - slots * row_bytes(0)) // (token * PAGE))
    spare = (room - slots * state) // max(1, token) - pages * PAGE
    tokens = min(sum(prompts), slots * max(prompts) + PASS_TOKENS[kind], held + spare)
    return Shapes(slots, PASS_TOKENS[kind], max(1, tokens), states, pages)


def plan_reading(network: Network, prompts: Sequence[int], answers: Sequence[int], cap: int | None) -> Shapes:
    """Prompts and answers are given by their lengths."""
    if network.padded:
        return plan_decoding(network, prompts, len(answers), max(answers), cap)
    kind, room = _kind(network), _cache_room(network) // 2
    token, state = network.cache_bytes
    tokens = min(sum(prompts), max(prompts) + 16 * PASS_TOKENS[kind], room // max(1, token))
    states = min(len(prompts), SLOTS[kind], room // max(1, state), 1 + tokens * len(prompts) // sum(prompts))
    return Shapes(min(len(answers), cap or 8 * SLOTS[kind]), PASS_TOKENS[kind], max(1, tokens), max(1, states))


def shard_rows(network: Network, limit: int) -> int:
    """Of answers. On a CPU it is about a minute's work. A card's shard is stored in parts, if it takes longer."""
    if _kind(network) == "cpu":
        return reading_rows(network, limit + 16)
    # Each slot is filled several times, so that the last long answers are a small part of the whole.
    slots = plan_decoding(network, [128] * SLOTS["cuda"], SLOTS["cuda"], limit, None).slots
    return min(SHARD_ROWS["cuda"], 8 * slots)


def reading_rows(network: Network, tokens: int) -> int:
    """So many rows of this length are about a minute's work, which is what a kill may lose."""
    kind, operations = _kind(network), 2 * sum(weight.numel() for weight in network.weights) * tokens
    return max(8, min(SHARD_ROWS[kind], OPERATIONS_A_MINUTE[kind] // operations))


def _even(rows: int, slots: int) -> int:
    """Where a step costs by the row, even waves beat full ones and a small last one."""
    return -(-rows // -(-rows // max(1, slots)))


def _kind(network: Network) -> str:
    return "cuda" if network.device.type == "cuda" else "cpu"


def _cache_room(network: Network) -> int:
    if _kind(network) == "cpu":
        return max(GIB, sum(weight.nbytes for weight in network.weights) // 2)
    rooms = []
    for card in {device for device in network.devices if device.type == "cuda"} or {network.device}:
        weights = sum(weight.nbytes for weight in network.weights if weight.device == card)
        free = 0.92 * torch.cuda.get_device_properties(card).total_memory - weights - 2 * GIB
        rooms.append(int(free * network.depth / max(1, network.devices.count(card))))
    return max(GIB // 4, min(rooms))
