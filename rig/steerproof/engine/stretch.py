"""A stretch of a wave's steps over a cache of fixed size, so that transformers' own forward pass can be recorded."""

from collections.abc import Callable
from copy import copy
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from transformers.cache_utils import StaticLayer

from steerproof.engine.batch import upload
from steerproof.engine.graphs import Graphs

STEPS = 128
Result = TypeVar("Result")


class Stretch:
    def __init__(self, cache: Any, mask: np.ndarray, device: torch.device) -> None:
        """`mask` is that of all the tokens so far."""
        self.taken, self._growing, self._device = 0, cache, device
        self._fixed = copy(cache)
        self._fixed.layers = [_Fixed(layer) for layer in cache.layers]
        self._mask = upload(np.pad(mask, ((0, 0), (0, STEPS)), constant_values=1), device)  # causality hides the rest
        self._graphs = Graphs(device) if device.type == "cuda" else None

    @property
    def is_over(self) -> bool:
        return self.taken == STEPS

    def step(self, forward: Callable[[Tensor, Tensor, Any], Result], inputs: np.ndarray) -> Result:
        """`forward` takes the inputs, the mask and the cache. It must do the same work at every step."""

        def work(inputs: Tensor) -> Result:
            return forward(inputs, self._mask, self._fixed)

        self.taken += 1
        given = upload(inputs, self._device)
        return self._graphs.run(work, None, given) if self._graphs else work(given)

    def end(self) -> None:
        """Add its tokens to the cache that it began from."""
        for layer, fixed in zip(self._growing.layers, self._fixed.layers, strict=True):
            new = slice(fixed.held, fixed.held + self.taken)
            layer.update(fixed.keys[:, :, new], fixed.values[:, :, new])


class _Fixed(StaticLayer):
    """A sliding layer begins with its window's keys and drops none. The model's own mask keeps to the window."""

    def __init__(self, layer: Any) -> None:
        self.held = layer.keys.shape[-2]
        super().__init__(self.held + STEPS)
        self.dropped, self.is_sliding = layer.get_seq_length() - self.held, layer.is_sliding
        self.update(layer.keys, layer.values)

    def get_mask_sizes(self, *_: Any) -> tuple[int, int]:
        return self.held + STEPS, self.dropped

    def get_seq_length(self) -> Any:
        return self.cumulative_length + self.dropped
