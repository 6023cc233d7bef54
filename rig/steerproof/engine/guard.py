"""Refuse a model that has been hooked, patched or changed in memory.

The engine lays rows end to end and runs its own copy of the modules, so a hook would see other shapes than under
`generate`, and a later change might not reach it. The store knows a model by its files, so it would keep the changed
model's results under the original's name.
"""

import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import accumulate
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from steerproof.errors import InputError

SUPPORTED = (
    "Steer with sp.Steer, or with sp.Edit for any other change to a block's output. "
    "For other weights, save a checkpoint or a LoRA adapter, and load that or name it as a cell's model."
)
# Their hooks and wrappers record outputs, move tensors or compile, and leave the function as it was.
LIBRARIES = ("torch", "transformers", "accelerate", "kernels")
PLAIN = (bool, int, float, str, type(None))
# What running or saving a model changes by itself.
INCIDENTAL = {"training", "rope_deltas", "_is_hf_initialized", "_output_capturing_hooks_installed", "architectures"}
INCIDENTAL |= {"dtype", "transformers_version", "_attn_implementation_internal", "_experts_implementation_internal"}
WORDS = 127  # summed at a time: shorter than a real model's rows, so that swapping two of them shows


def refuse_hooks(hf_model: Any) -> None:
    hooks = nn.modules.module
    if hooks._global_forward_hooks or hooks._global_forward_pre_hooks:
        _refuse("A global forward hook is registered with torch")
    for name, module in hf_model.named_modules():
        where = name or "the model itself"
        if not all(map(_is_from_library, _hooks(module))):
            _refuse(f"The model has a forward hook, on {where}")
        if _has_patched_forward(module):
            _refuse(f"The model has a patched forward, on {where}")
    for config in getattr(hf_model, "peft_config", {}).values():
        if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
            _refuse("The model has a PEFT adapter that acts on the prompt, outside the model's own modules")


class Guard:
    """Remembers a model as it is now."""

    def __init__(self, hf_model: Any) -> None:
        self._model = hf_model
        self._settings = dict(_settings(hf_model))
        self._tensors = dict(_tensors(hf_model))
        self._addresses = {name: _address(tensor) for name, tensor in self._tensors.items()}
        self._checksums = _checksums(self._tensors)
        self._stops = repr(hf_model.generation_config.eos_token_id)
        # The last of them holds torch's global hooks.
        self._holders = [*hf_model.modules(), hf_model.config.get_text_config(), nn.modules.module]
        self._last_seen: object = None

    def check(self, strict: bool = False) -> None:
        """The engine shares the weights, so it follows a change made in place. `strict` refuses that too."""
        with suppress(RuntimeError, ValueError):  # a tensor or an array has been put in another's place
            if not strict and self._glance(copy=False) == self._last_seen:
                return
        refuse_hooks(self._model)
        settings, tensors = dict(_settings(self._model)), dict(_tensors(self._model))
        for name, value in self._settings.items():
            if settings.get(name) != value:
                what = "The model's PEFT adapter" if "adapter" in name else "The model"
                _refuse(f"{what} has been changed since it was wrapped or loaded, at {name.lstrip('.')}")
        if strict or any(_address(tensor) != self._addresses.get(name) for name, tensor in tensors.items()):
            for name, checksum in _checksums(tensors).items():
                if checksum != self._checksums.get(name):
                    _refuse(f"The model's weights have been changed in memory, at {name}")
        if strict and repr(self._model.generation_config.eos_token_id) != self._stops:
            _refuse("The model's stop tokens have been changed in memory")
        if not strict:
            self._last_seen = self._glance(copy=True)

    def _glance(self, copy: bool) -> object:
        """Equal while nothing has been touched. Looking properly would take as long as a small batch's first token."""
        fields = [vars(holder) for holder in self._holders]
        if copy:
            fields = [{name: _copied(value) for name, value in each.items()} for each in fields]
        forwards = [getattr(type(holder), "forward", None) for holder in self._holders]
        return fields, forwards, list(map(_address, self._tensors.values()))


def _copied(value: Any) -> Any:
    return value.copy() if isinstance(value, list | dict | set) else value


def _refuse(cause: str) -> NoReturn:
    raise InputError(f"{cause}, so its results could not be trusted. Undo that first. {SUPPORTED}")


def _has_patched_forward(module: nn.Module) -> bool:
    fields = vars(module)
    kind: Any = type(module)
    for name in ("forward", "_old_forward"):  # accelerate keeps the forward that it wraps
        if name in fields and not _is_own_forward(module, fields[name]):
            return True
    return _is_class_patched(kind, kind.forward)


def _is_own_forward(module: nn.Module, forward: Any) -> bool:
    forward = getattr(forward, "_torchdynamo_orig_callable", forward)
    if isinstance(forward, partial):
        return forward.args == (module,) and _is_from_library(forward.func)
    if getattr(forward, "__self__", None) is not module:
        return False
    return forward.__func__ is type(module).forward or "_kernel_repo" in vars(module)  # a kernel that the user chose


def _hooks(module: nn.Module) -> Iterator[Any]:
    yield from (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
    if placed := vars(module).get("_hf_hook"):  # accelerate's own kind
        for hook in getattr(placed, "hooks", [placed]):
            yield from (hook.pre_forward, hook.post_forward)


@cache
def _is_class_patched(kind: Any, forward: Any) -> bool:
    """Whether any function under the class's forward comes from outside the file that defines the class."""
    owner = next(base for base in kind.__mro__ if "forward" in vars(base))
    home = getattr(sys.modules.get(owner.__module__), "__dict__", None)
    while forward is not None:
        if getattr(forward, "__globals__", home) is not home and not _is_from_library(forward):
            return True
        forward = getattr(forward, "__wrapped__", None)
    return False


def _is_from_library(function: Any) -> bool:
    """By where its code is, since functools.wraps copies the name of what it wraps."""
    function = getattr(function, "__func__", function)  # a method
    if not inspect.isfunction(function):
        return False
    return function.__globals__.get("__name__", "").partition(".")[0] in LIBRARIES


def _settings(hf_model: Any) -> Iterator[tuple[str, object]]:
    """Each module's parts and plain fields, such as whether an adapter is on, and the configuration's."""
    holders = [*_steady_modules(hf_model), ("config", hf_model.config.get_text_config())]
    for name, holder in holders:
        if isinstance(holder, nn.Module):
            yield name or "its top level", (holder, type(holder), *holder._modules, *holder._parameters)
        for field, value in vars(holder).items():
            if isinstance(value, PLAIN):
                if field not in INCIDENTAL:
                    yield f"{name}.{field}", value if value == value else "nan"
            elif type(value) in (list, dict, set) and value and field not in INCIDENTAL:
                members = value.values() if isinstance(value, dict) else value
                if all(isinstance(member, PLAIN) for member in members):
                    yield f"{name}.{field}", value.copy()


def _tensors(hf_model: Any) -> Iterator[tuple[str, Tensor]]:
    for name, module in _steady_modules(hf_model):
        for field, tensor in (*module._parameters.items(), *module._buffers.items()):
            if tensor is not None:
                yield f"{name}.{field}", tensor


def _steady_modules(hf_model: Any) -> Iterator[tuple[str, nn.Module]]:
    """All but the rotary embeddings that may rebuild themselves for a longer text."""
    for name, module in hf_model.named_modules():
        kind = vars(module).get("rope_type", "dynamic" if "Rotary" in type(module).__name__ else None)
        if kind not in ("dynamic", "longrope"):
            yield name, module


def _address(tensor: Tensor) -> object:
    return id(tensor), tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


@torch.no_grad()
def _checksums(tensors: dict[str, Tensor]) -> dict[str, object]:
    """One read of each tensor, where it lies. torch's own count of changes misses those made through `.data`."""
    found: dict[str, object] = {}
    for device in {tensor.device for tensor in tensors.values()}:
        here = {name: tensor for name, tensor in tensors.items() if tensor.device == device}
        parts = [_sums(tensor) for tensor in here.values()]
        sums = torch.cat([part for each in parts for part in each])
        sums.bitwise_xor_(sums >> 29).mul_(torch.arange(1, 2 * len(sums) + 1, 2, device=device))
        # Running totals, so that the card is waited for once. The first to differ names the tensor.
        ends = accumulate(sum(map(len, each)) for each in parts)
        totals = sums.cumsum_(0)[[end - 1 for end in ends]].tolist()
        found |= {name: (total, here[name].dtype, device) for name, total in zip(here, totals, strict=True)}
    return found


def _sums(tensor: Tensor) -> list[Tensor]:
    """A large tensor's bits, added up in short stretches. A small one's bytes are kept as they are."""
    if hasattr(tensor, "__tensor_flatten__"):  # a quantised tensor, made of plain ones
        return [sums for part in tensor.__tensor_flatten__()[0] for sums in _sums(getattr(tensor, part))]
    raw = tensor.data.contiguous().view(-1).view(torch.uint8)
    if len(raw) <= 2**16:
        return [raw.long()]
    if raw.storage_offset() % 8 or raw.data_ptr() % 8:
        raw = raw.clone()
    whole = len(raw) - len(raw) % (8 * WORDS)
    sums = raw[:whole].view(torch.int64).view(-1, WORDS).sum(1)
    return [sums, raw[whole:].long()] if whole < len(raw) else [sums]
