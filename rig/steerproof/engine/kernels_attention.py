# mypy: allow-untyped-defs, allow-incomplete-defs
# Triton reads a kernel's annotations itself, so its pointers and sizes have none.
"""attention.py in Triton: flash attention over the cache's addresses.

A program takes a tile: some neighbouring tokens of one sequence, with all the query heads that share a key head. It
reads each key once for all of them. A small decode step is also split along the keys, so that it fills the card.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor
from triton import next_power_of_2

from steerproof.engine.batch import Batch, upload
from steerproof.engine.compiling import Kernel
from steerproof.engine.kernels import tanh

LOG2_E = tl.constexpr(1.4426950408889634)
LONG = 4  # tokens in the mean segment, from which large tiles pay
PROGRAMS, SPLIT_KEYS, MOST_SPLITS = 512, 256, 16  # a step is split up to so many programs, of at least so many keys


class Tiling(NamedTuple):
    rows: int  # tokens times heads
    keys: int  # at a time
    warps: int
    stages: int


@cache
def tiling(long: bool, dim: int, dtype: torch.dtype, device: torch.device) -> Tiling:
    """The fastest of a few dozen on an H100, within the 99 KiB of shared memory that smaller cards give a program."""
    key_bytes = next_power_of_2(dim) * dtype.itemsize
    if not long:
        return Tiling(16, max(16, min(64, 16384 // key_bytes)), 4, 2 if key_bytes <= 256 else 3)
    if dtype == torch.float32 or key_bytes > 512:  # fp32 products are unrolled, and a large tile is slow to compile
        return Tiling(32 if key_bytes <= 512 else 16, 16, 4, 2)
    if key_bytes <= 256:
        return Tiling(128, 32, 4, 5)
    has_227_kib = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] in (9, 10)
    return Tiling(128, 64, 8, 3) if has_227_kib else Tiling(64, 32, 4, 2)


@Kernel
@triton.jit
def _remember(k, k_head, k_token, v, v_head, v_token, pool, addresses, HEADS: tl.constexpr, DIM: tl.constexpr):
    token = tl.program_id(0).to(tl.int64)
    heads = tl.arange(0, triton.next_power_of_2(HEADS))[:, None]
    dims = tl.arange(0, triton.next_power_of_2(DIM))[None, :]
    at, real = pool + (tl.load(addresses + token) * 2 * HEADS + heads) * DIM + dims, (heads < HEADS) & (dims < DIM)
    tl.store(at, tl.load(k + token * k_token + heads * k_head + dims, real), real)
    tl.store(at + HEADS * DIM, tl.load(v + token * v_token + heads * v_head + dims, real), real)


def remember(pool: Tensor, addresses: Tensor, key: Tensor, value: Tensor) -> None:
    _, heads, tokens, dim = key.shape
    _remember[(tokens,)](key, *key.stride()[1:3], value, *value.stride()[1:3], pool, addresses, heads, dim)


@triton.jit
def _absorb(
    query, top, total, mixed, pool, table, begin, end, positions, scale, dims,
    HEADS: tl.constexpr, DIM: tl.constexpr, WINDOW: tl.constexpr, SOFTCAP: tl.constexpr, KEYS: tl.constexpr,
    MASKED: tl.constexpr,
):  # fmt: skip
    """The keys from `begin` to `end`, into a softmax that is kept in base 2."""
    for start in range(begin, end, KEYS):
        columns = start + tl.arange(0, KEYS)
        # Past the end it reads the last key again: the cache's unwritten parts may hold NaN.
        addresses = tl.load(table + (tl.minimum(columns, end - 1) if MASKED else columns)).to(tl.int64)
        at = pool + addresses[:, None] * (2 * HEADS * DIM) + dims
        keys, values = tl.load(at, dims < DIM, 0.0), tl.load(at + HEADS * DIM, dims < DIM, 0.0)
        scores = tl.dot(query, tl.trans(keys), input_precision="ieee")
        factor = scale * LOG2_E
        if SOFTCAP > 0:
            scores, factor = tanh(scores * (scale / SOFTCAP)), SOFTCAP * LOG2_E
        if MASKED:
            visible = columns[None, :] <= positions
            if WINDOW:
                visible &= columns[None, :] > positions - WINDOW
            scores = tl.where(visible, scores, -float("inf"))
        higher = tl.maximum(top, tl.max(scores, 1) * factor)
        weights, fade = tl.exp2(scores * factor - higher[:, None]), tl.exp2(top - higher)
        total = total * fade + tl.sum(weights, 1)
        mixed = tl.dot(weights.to(values.dtype), values, mixed * fade[:, None], input_precision="ieee")
        top = higher
    return top, total, mixed


# Unspecialised, or each new alignment of these would compile the kernel again.
@Kernel
@triton.jit(do_not_specialize=["table_row", "rows", "positions", "tiles", "tile_row"])
def _attend(
    q, q_head, q_token, pool, table, table_row, rows, positions, tiles, tile_row, out, parts, part_masses, scale,
    HEADS: tl.constexpr, SHARED: tl.constexpr, DIM: tl.constexpr, WINDOW: tl.constexpr, SOFTCAP: tl.constexpr,
    ROWS: tl.constexpr, KEYS: tl.constexpr, LONG: tl.constexpr,
):  # fmt: skip
    PAD: tl.constexpr = max(16, triton.next_power_of_2(DIM))
    tile, head = tl.program_id(0) // HEADS, tl.program_id(0) % HEADS
    first, count = tl.load(tiles + tile), tl.load(tiles + tile_row + tile).to(tl.int32)
    members, dims = tl.arange(0, ROWS)[:, None], tl.arange(0, PAD)[None, :]
    offsets, heads = members // SHARED, head * SHARED + members % SHARED
    real = (offsets < count) & (dims < DIM)
    query = tl.load(q + (first + offsets) * q_token + heads * q_head + dims, real, 0.0)
    pool, table = pool + head * DIM, table + tl.load(rows + first) * table_row
    position = tl.load(positions + first).to(tl.int32)
    begin, end = tl.maximum(position + 1 - WINDOW, 0) if WINDOW else 0, position + count
    own = position + tl.minimum(offsets, count - 1)

    top = tl.full([ROWS], -1e30, tl.float32)  # finite, for a row that sees nothing in its first block
    total = tl.zeros([ROWS], tl.float32)
    mixed = tl.zeros([ROWS, PAD], tl.float32)
    if not LONG:
        share = tl.cdiv(end - begin, tl.num_programs(1) * KEYS) * KEYS
        begin += tl.program_id(1) * share
        end = tl.minimum(end, begin + share)
    elif not WINDOW:
        begin = (position + 1) // KEYS * KEYS  # every token of the tile sees the keys before this
        top, total, mixed = _absorb(
            query, top, total, mixed, pool, table, 0, begin, own, scale, dims, HEADS, DIM, WINDOW, SOFTCAP, KEYS, False
        )
    top, total, mixed = _absorb(
        query, top, total, mixed, pool, table, begin, end, own, scale, dims, HEADS, DIM, WINDOW, SOFTCAP, KEYS, True
    )
    mixed /= tl.maximum(total, 1e-30)[:, None]
    at = (first + offsets) * (HEADS * SHARED) + heads
    if LONG or tl.num_programs(1) == 1:
        tl.store(out + at * DIM + dims, mixed, real)
    else:
        part = at * tl.num_programs(1) + tl.program_id(1)
        tl.store(parts + part * DIM + dims, mixed, real)
        tl.store(part_masses + part, (top + tl.log2(tl.maximum(total, 1e-30)))[:, None], offsets < count)


@Kernel
@triton.jit(do_not_specialize=["splits"])
def _combine(parts, part_masses, out, splits, DIM: tl.constexpr, MOST: tl.constexpr):
    at, split, dims = tl.program_id(0), tl.arange(0, MOST), tl.arange(0, triton.next_power_of_2(DIM))
    masses = tl.load(part_masses + at * splits + split, split < splits, -float("inf"))
    weights = tl.exp2(masses - tl.max(masses))
    real = (split < splits)[:, None] & (dims < DIM)[None, :]
    mixed = tl.load(parts + (at * splits + split[:, None]) * DIM + dims[None, :], real, 0.0)
    tl.store(out + at * DIM + dims, tl.sum(mixed * weights[:, None], 0) / tl.sum(weights), dims < DIM)


def attend(
    query: Tensor, pool: Tensor, batch: Batch, scale: float, window: int | None, softcap: float | None
) -> Tensor:
    (_, query_heads, tokens, dim), heads = query.shape, pool.shape[2]
    shared, long = query_heads // heads, tokens >= LONG * batch.by_segment.shape[1]
    sizes = tiling(long, dim, query.dtype, query.device)
    rows = max(sizes.rows, next_power_of_2(shared))
    tiles = _tiles(batch, rows // shared)
    programs = tiles.shape[1] * heads
    keys = min(batch.table.shape[1], window or batch.table.shape[1])
    splits = 1 if long else max(1, min(PROGRAMS // programs, keys // SPLIT_KEYS, MOST_SPLITS))

    out = query.new_empty(1, tokens, query_heads, dim)
    held = tokens * query_heads * splits if splits > 1 else 1
    parts, part_masses = (query.new_empty(size, dtype=torch.float32) for size in (held * dim, held))
    _attend[programs, splits](
        query, *query.stride()[1:3], pool, batch.table, batch.table.stride(0), batch.rows, batch.positions,
        tiles, tiles.stride(0), out, parts, part_masses, scale,
        heads, shared, dim, window or 0, softcap or 0, rows, sizes.keys, long,
        num_warps=sizes.warps, num_stages=sizes.stages,
    )  # fmt: skip
    if splits > 1:
        _combine[(tokens * query_heads,)](parts, part_masses, out, splits, dim, MOST_SPLITS)
    return out


def _tiles(batch: Batch, size: int) -> Tensor:
    """[2, tile]: its first token, and how many it has. Those with the most keys come first, so all end together."""
    if batch.spans is None:
        return batch.by_segment[:2]
    if ("tiles", size) not in batch.memo:
        firsts, positions, counts = batch.pieces(size)
        batch.memo["tiles", size] = upload(np.stack([firsts, counts])[:, (-positions).argsort()], batch.table.device)
    return batch.memo["tiles", size]
