"""Attention over the cache in plain torch, for any device."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.backends.cuda import SDPAParams, can_use_flash_attention
from torch.nn.attention import SDPBackend
from torch.nn.functional import pad, scaled_dot_product_attention

from steerproof.engine.batch import Batch, upload

# Not cuDNN's, which plans afresh for each length.
BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
QUERIES = 128  # a longer segment goes in pieces, so that no mask grows with the square of its length
FEWEST = 4  # with fewer queries, MKL's rounding depends on which thread takes them
KEYS = {"cpu": 2048, "cuda": 65536}  # gathered at once; on a CPU, few enough to stay in its cache
KEPT_MASK = {True: 2**18, False: 2**22}  # elements, on a CPU or not; a larger mask is made again at each layer


@dataclass(frozen=True)
class Group:
    """Pieces of like size, padded to one shape. Padding repeats a real token, so it never reads unwritten cache."""

    queries: Tensor | None  # [piece, query]; None where each piece is one token, and they are the batch's in order
    outputs: Tensor | None  # the same, flat, with padding sent to a spare row
    positions: Tensor  # [piece, 1, query, 1], counted from the piece's first key
    addresses: Tensor  # [piece * key]
    masks: dict[int, Tensor] = field(default_factory=dict)

    def mask(self, shared: int, window: int | None, dtype: torch.dtype) -> Tensor:
        """To add to the scores."""
        if shared in self.masks:
            return self.masks[shared]
        positions = self.positions
        if (length := positions.shape[2]) > 1:  # a single query's mask broadcasts
            positions = positions.repeat_interleave(shared, dim=2)
            positions = pad(positions, (0, 0, 0, max(0, FEWEST - length * shared) * positions.is_cpu))
        columns = torch.arange(len(self.addresses) // len(positions), device=positions.device)
        hidden = (columns > positions) | (columns <= positions - window) if window else columns > positions
        mask = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
        if mask.numel() <= KEPT_MASK[mask.is_cpu]:
            self.masks[shared] = mask
        return mask


def remember(pool: Tensor, addresses: Tensor, key: Tensor, value: Tensor) -> None:
    pool.index_copy_(0, addresses, torch.cat([key, value]).permute(2, 0, 1, 3))


def attend(
    query: Tensor, pool: Tensor, batch: Batch, scale: float, window: int | None, softcap: float | None
) -> Tensor:
    """From [1, head, token, dim] to [1, token, head, dim]."""
    query = query[0].transpose(0, 1)
    tokens, heads, dim = query.shape
    if (plan := ("groups", window, softcap)) not in batch.memo:
        batch.memo[plan] = _plan(batch, window, softcap)
    prompts, groups = batch.memo[plan]
    if groups and groups[0].queries is None:
        parts = query.split([len(group.positions) for group in groups]) if len(groups) > 1 else [query]
        mixed = [_attend_masked(part, pool, groups[n], scale, window, softcap) for n, part in enumerate(parts)]
        return (torch.cat(mixed) if len(mixed) > 1 else mixed[0])[None]
    output = query.new_empty(tokens + 1, heads, dim)
    for own, addresses in prompts:
        output[own] = _attend_causally(query[own], pool.index_select(0, addresses), scale)
    for group in groups:
        assert group.outputs is not None
        output.index_copy_(0, group.outputs, _attend_masked(query, pool, group, scale, window, softcap))
    return output[None, :tokens]


def _attend_causally(query: Tensor, seen: Tensor, scale: float) -> Tensor:
    """torch's causal attention needs no mask, but a query for every key. The few cached ones get zeros."""
    cached, shared = len(seen) - len(query), query.shape[1] // seen.shape[2]
    queries, heads = pad(query, (0, 0, 0, 0, cached, 0)).transpose(0, 1)[None], seen.permute(1, 2, 0, 3)[:, None]
    # Only flash attention shares key heads itself.
    if query.is_cpu or not can_use_flash_attention(SDPAParams(queries, heads[0], heads[1], None, 0.0, True, True)):
        heads = heads.repeat_interleave(shared, dim=2)
    shares = heads.shape[2] < queries.shape[1]
    mixed = scaled_dot_product_attention(queries, heads[0], heads[1], is_causal=True, scale=scale, enable_gqa=shares)
    return mixed[0, :, cached:].transpose(0, 1)


def _attend_masked(
    query: Tensor, pool: Tensor, group: Group, scale: float, window: int | None, softcap: float | None
) -> Tensor:
    (pieces, _, length, _), (_, heads, dim), key_heads = group.positions.shape, query.shape, pool.shape[2]
    shared = heads // key_heads
    seen = pool.index_select(0, group.addresses).view(pieces, -1, 2, key_heads, dim)
    keys, values = seen.permute(2, 0, 3, 1, 4).unbind()
    # The query heads that share a key head go along the length axis, so no key head is copied.
    folded = query if group.queries is None else query.index_select(0, group.queries.view(-1))
    if length > 1:
        folded = folded.view(pieces, length, key_heads, shared, dim).transpose(1, 2)
    folded = folded.reshape(pieces, key_heads, rows := length * shared, dim)
    if is_padded := rows < FEWEST and query.is_cpu:
        folded = pad(folded, (0, 0, 0, FEWEST - rows))
    mask = group.mask(shared, window, query.dtype)
    if softcap:
        scores = (folded @ keys.mT).float().mul_(scale / softcap).tanh_().mul_(softcap)
        mixed = scores.add_(mask).softmax(-1).to(values.dtype) @ values
    else:
        mixed = scaled_dot_product_attention(folded, keys, values, mask, scale=scale)
    mixed = mixed[:, :, :rows] if is_padded else mixed
    return (mixed.unflatten(2, (length, shared)).transpose(1, 2) if length > 1 else mixed).reshape(-1, heads, dim)


def _plan(batch: Batch, window: int | None, softcap: float | None) -> tuple[list[tuple[slice, Tensor]], list[Group]]:
    """The long segments with little cached before them, each as its tokens and addresses; and groups of the rest."""
    if batch.spans is None and (not batch.table.is_cpu or batch.table.shape[1] * len(batch.tokens) <= KEYS["cpu"]):
        return [], _step_groups(batch, window)
    prompts, is_causal = [], np.zeros(len(batch.tokens), dtype=bool)
    for row, (first, cached, length) in enumerate(np.stack(batch.pieces(len(batch.tokens)), axis=1).tolist()):
        if length > 2 * QUERIES + 8 * cached and not softcap and cached + length <= (window or np.inf):
            prompts.append((slice(first, first + length), batch.table[row, : cached + length]))
            is_causal[first : first + length] = True

    firsts, positions, lengths = batch.pieces(QUERIES)
    skipped = np.maximum(0, positions + 1 - window) if window else 0 * positions
    pieces = np.stack([lengths, positions + lengths - skipped, firsts, skipped], axis=1)[~is_causal[firsts]]
    limit = KEYS.get(batch.table.device.type, KEYS["cuda"])
    groups: list[list[list[int]]] = []
    widest = 0
    for piece in sorted(pieces.tolist()):
        widest = max(widest, piece[1])
        if not groups or widest * (len(groups[-1]) + 1) > limit or piece[0] > 2 * groups[-1][0][0]:
            groups.append([])
            widest = piece[1]
        groups[-1].append(piece)
    return prompts, [_group(batch, members) for members in groups]


def _step_groups(batch: Batch, window: int | None) -> list[Group]:
    """Every row is padded to the table's width. Nothing is asked of the device, so the step can be recorded."""
    keys, positions = min(batch.table.shape[1], window or batch.table.shape[1]), batch.positions[:, None]
    skipped = (positions + 1 - keys).clamp(min=0)
    columns = torch.minimum(skipped + torch.arange(keys, device=positions.device), positions)
    size = max(1, KEYS["cuda"] // keys)
    parts = (positions - skipped).split(size), batch.table[batch.rows[:, None], columns].split(size)
    return [Group(None, None, own[:, None, :, None], seen.flatten()) for own, seen in zip(*parts, strict=True)]


def _group(batch: Batch, pieces: list[list[int]]) -> Group:
    """Each piece has its length, how many keys it sees, its first token, and the keys before its window."""
    lengths, keys, firsts, skipped = np.array(pieces).T[:, :, None]
    offsets = np.arange(lengths.max())
    indices = (
        firsts + np.minimum(offsets, lengths - 1),
        np.where(offsets < lengths, firsts + offsets, len(batch.tokens)).ravel(),
        skipped + np.minimum(np.arange(keys.max()), keys - 1),
    )
    queries, outputs, columns = (upload(index, batch.table.device) for index in indices)
    positions = batch.positions[queries] - columns[:, :1]
    addresses = batch.table[batch.rows[queries[:, :1]], columns].flatten()
    return Group(queries, outputs, positions[:, None, :, None], addresses)
