"""transformers' cache copies all its keys to add a token, which in a large batch costs more than attention does."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

SPARE = 32  # tokens of room added at a time
SMALL = {True: 2**18, False: 2**25}  # bytes, on a CPU or not, which are copied sooner than a view of them is made


def grow_in_place(cache: Any) -> Any:
    """The same cache, with its plain attention layers changed to ones that keep room to spare."""
    for layer in getattr(cache, "layers", ()):
        if kind := {DynamicLayer: _Growing, DynamicSlidingWindowLayer: _GrowingToWindow}.get(type(layer)):
            layer.__class__ = kind
    return cache


def holds_only_keys(cache: Any) -> bool:
    """Whether `grow_in_place` changed every layer."""
    layers = getattr(cache, "layers", ())
    return bool(layers) and all(isinstance(layer, _Growing | _GrowingToWindow) for layer in layers)


def join_rows(caches: Sequence[Any]) -> None:
    """Move the others' rows to the first, a layer at a time, so that little is held twice."""
    for first, *others in zip(*(cache.layers for cache in caches), strict=True):
        if first.is_initialized:
            first.keys = torch.cat([layer.keys for layer in (first, *others)])
            first.values = torch.cat([layer.values for layer in (first, *others)])
            for layer in others:
                layer.keys = layer.values = None


class _Growing(DynamicLayer):
    keys: Tensor
    values: Tensor

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        self.keys, self.values = _appended(self.keys, key_states), _appended(self.values, value_states)
        return self.keys, self.values


class _GrowingToWindow(DynamicSlidingWindowLayer):
    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        if self.cumulative_length + key_states.shape[-2] >= self.sliding_window:
            return super().update(key_states, value_states, *args, **kwargs)
        self.cumulative_length += key_states.shape[-2]
        return _Growing.update(self, key_states, value_states)


def _appended(old: Tensor, new: Tensor) -> Tensor:
    """[row, head, token, dim], as the start of a longer tensor, which the result carries as `room`."""
    if old.nbytes < SMALL[old.is_cpu]:
        return torch.cat([old, new], dim=-2)
    length, end = old.shape[-2], old.shape[-2] + new.shape[-2]
    room = getattr(old, "room", None)
    if room is None or room.shape[-2] < end:
        room = new.new_empty(*new.shape[:-2], end + SPARE, new.shape[-1])
        room[..., :length, :] = old
    room[..., length:end, :] = new
    grown: Any = room[..., :end, :]
    grown.room = room
    return grown
