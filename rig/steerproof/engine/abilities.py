"""Find by trial which shortcuts a model's own forward pass takes rightly. Families differ, and few say so."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from steerproof.engine.families import is_quantised
from steerproof.engine.wave import REAL, Forward, Task, Wave, rectangle

LONG, SHORT, STEPS = 14, 2, 3  # tokens; so the short row is mostly padding, and any leak from that is large
# Relative errors in a state. Below the first is rounding for certain, and above the second a fault.
EXACT, ROUNDED = (1e-4, 2e-3), (0.03, 0.2)
RECORDED_ON = ("cuda",)


@dataclass(frozen=True)
class Abilities:
    caches: bool  # a token can follow from the cache
    pads: bool = False  # padding before a row changes nothing
    reorders: bool = False  # the cache's rows can be copied and dropped, and it can keep room to spare
    continues: bool = False  # several tokens at once can follow from the cache
    token_bytes: int = 0  # what a row's cache grows by
    row_bytes: int = 0  # and what it takes besides
    records: bool = False  # a step can be a CUDA graph

    @property
    def remark(self) -> str:
        if not self.caches:
            return ", with no cache, since the model's own is missing or disagrees with its forward pass"
        unpadded = "" if self.pads else ", in batches of equal length, since padding changes this model's states"
        return f"{', with graphs' if self.records else ''}{unpadded}"


@torch.inference_mode()
def find_abilities(forward: Forward, vocabulary: int) -> Abilities:
    """Raises InputError for a model whose blocks cannot be steered, or that is not causal."""
    is_exact = forward.model.dtype == torch.float32 and not is_quantised(forward.model)
    tight, loose = EXACT if is_exact else ROUNDED
    ids = np.random.default_rng(0).integers(vocabulary // 8, vocabulary // 2, size=(3, LONG + STEPS))
    whole = np.stack([ids, 0 * ids, 0 * ids + 1])
    texts = [whole[:, 0], whole[:, 1], whole[:, 2, : SHORT + STEPS]]
    alike, unlike = [0, 1], [0, 2]  # in length

    def alone(text: np.ndarray) -> Tensor:
        return _run(Wave.empty(forward, 1, False), text[:, None], last=True)[0]

    try:
        expected = [alone(text) for text in texts]
    except (AttributeError, IndexError, KeyError, TypeError) as failure:
        raise forward.unsteerable(f"its own forward pass fails on plain text ({failure!r})") from failure
    sizes: list[int] = []

    def error(rows: list[int], reorder: bool, at_once: bool, records: bool = False) -> float:
        wave = Wave.empty(forward, len(rows), reorder)
        for part in np.split(rectangle([texts[row][:, :-STEPS] for row in rows], "left"), 1 + at_once, axis=2):
            _run(wave, part)
        sizes.append(_bytes(wave.cache) // len(rows))
        if not reorder:  # another wave in between, which spoils a state that is kept in the modules
            _run(Wave.empty(forward, 1, False), texts[2][:, None])
        if reorder:
            order = [len(rows) - 1, 0, len(rows) - 1]
            wave.keep(order)
            rows = [rows[row] for row in order]
        rest = np.stack([texts[row][:, -STEPS:] for row in rows], axis=1)
        first, *later = [rest] if at_once else np.split(rest, STEPS, axis=2)
        found = _first_recorded(wave, first) if records else _run(wave, first)
        states = torch.cat([found, *(_run(wave, part) for part in later)], dim=1)
        sizes.append(_bytes(wave.cache) // len(rows))
        return max(_error(own, expected[row][-STEPS:]) for row, own in zip(rows, states, strict=True))

    if not (rounding := _tried(lambda: error(alike, False, False))) <= loose:
        if _error(alone(texts[0][:, :SHORT]), expected[0][:SHORT]) > loose:
            raise forward.unsteerable("it attends in both directions, so it is not a decoder")
        return Abilities(caches=False)
    # Beyond the sliding window, a layer's keys stop growing, so this is the most that a token takes.
    token_bytes = (sizes[1] - sizes[0]) // STEPS

    def works(*trial: Any) -> bool:
        return _tried(lambda: error(*trial)) <= min(loose, max(tight, 3 * rounding))

    if works(unlike, True, False):
        pads = reorders = True
    else:
        pads, reorders = works(unlike, False, False), works(alike, True, False)
    continues = reorders and works(unlike if pads else alike, True, True)
    records = reorders and _may_record(forward) and works(unlike if pads else alike, True, False, True)
    return Abilities(True, pads, reorders, continues, token_bytes, max(0, sizes[0] - LONG * token_bytes), records)


def _may_record(forward: Forward) -> bool:
    """Only where transformers itself says that the model can be compiled whole, over a cache of fixed size."""
    model = forward.model
    is_on_one = {weight.device for weight in model.parameters()} == {forward.device}
    if not (is_on_one and forward.device.type in RECORDED_ON and getattr(model, "_can_compile_fullgraph", False)):
        return False
    return not is_quantised(model) and forward.caches_only_keys


def _first_recorded(wave: Wave, text: np.ndarray) -> Tensor:
    """Raises if the step waits for the card. Recording it would then fail, and leave CUDA in a poor state."""
    wave.begin_stretch()
    if wave.forward.device.type != "cuda":
        return _run(wave, text)
    usual = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            states = _run(wave, text)
        finally:
            torch.cuda.set_sync_debug_mode(usual)
    if any("called a synchronizing" in str(warning.message) for warning in caught or ()):
        raise RuntimeError("The step waits for the card.")
    return states


def _run(wave: Wave, text: np.ndarray, last: bool = False) -> Tensor:
    """The last block's states, [row, token, width]."""
    states = wave.extend(text, np.ones_like(text[REAL]), Task(), last).states
    return states[-1].unflatten(0, text.shape[1:]).float()


def _tried(trial: Callable[[], float]) -> float:
    """Whatever goes wrong in a shortcut, the slower way remains."""
    try:
        return trial()
    except torch.OutOfMemoryError:
        raise
    except Exception:
        return float("inf")


def _error(states: Tensor, expected: Tensor) -> float:
    """Of the middle token: in half precision, rounding can tip one to another expert."""
    return float(((states - expected).norm(dim=-1) / (expected.norm(dim=-1) + 1e-12)).median())


def _bytes(cache: Any) -> int:
    return sum(tensor.nbytes for tensor in _tensors(cache, depth=5))


def _tensors(holder: Any, depth: int) -> Iterator[Tensor]:
    if isinstance(holder, Tensor):
        yield holder
    elif depth:
        fields = holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})
        for part in holder if isinstance(holder, list | tuple) else fields.values():
            yield from _tensors(part, depth - 1)
