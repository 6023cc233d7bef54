"""Swap a twin's small operations for fused ones, and join its small products."""

import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from steerproof.engine import experts
from steerproof.engine.twin import forward_with

# What each adds to its weight, and whether it rounds to the model's dtype before multiplying by that.
NORMS = {
    **{f"{name}RMSNorm": (0, True) for name in ("Llama", "Mistral", "Mixtral", "Phi3", "SmolLM3")},
    **{f"{name}RMSNorm": (0, True) for name in ("Qwen2", "Qwen3", "Qwen3Moe")},
    **{f"{name}RMSNorm": (0, False) for name in ("Gemma4", "Olmo2", "Olmo3")},
    **{f"{name}RMSNorm": (1, False) for name in ("Gemma2", "Gemma3", "Qwen3_5", "Qwen3_5Moe")},
    **{f"{name}RMSNormGated": (0, True) for name in ("Qwen3_5", "Qwen3_5Moe")},
}
ACTIVATIONS = {"SiLU": "silu", "SiLUActivation": "silu", "GELUTanh": "gelu"}
# Blocks that add attention and then an MLP to the stream, each from a norm of it, and do nothing else.
PRE_NORM = tuple(f"{name}DecoderLayer" for name in ("Llama", "Mistral", "Qwen2", "Qwen3", "SmolLM3"))
SIBLINGS = (("q_proj", "k_proj", "v_proj"), ("in_proj_b", "in_proj_a"))
JOIN_BELOW = 64 * 2**20  # bytes; larger products fill the card alone


def fuse(decoder: nn.Module, ops: ModuleType) -> None:
    module: Any
    for module in decoder.modules():
        name = type(module).__name__
        if name in NORMS and hasattr(module, "weight"):
            eps = module.eps if hasattr(module, "eps") else module.variance_epsilon
            module.forward = partial(_norm, ops, module, eps, NORMS[name])
        elif name.endswith("MLP") and hasattr(module, "down_proj") and (activation := _activation(module)):
            module.forward = partial(_gated_mlp, partial(ops.gated, activation), module)
        elif name.endswith("Attention") and _rotates_as_llama(module):
            module.forward = forward_with(module, apply_rotary_pos_emb=ops.rotate)


def fuse_for_card(decoder: nn.Module, ops: ModuleType) -> bool:
    """`fuse`, and then fewer and larger products. Returns whether a pass now never waits for the device."""
    fuse(decoder, ops)
    never_waits = True
    module: Any
    for module in decoder.modules():
        for names in SIBLINGS:
            linears: list[Any] = [getattr(module, name, None) for name in names]
            if all(type(one) is nn.Linear for one in linears) and sum(x.weight.nbytes for x in linears) < JOIN_BELOW:
                Joined(linears).install()
        if type(module).__name__.endswith("Experts"):
            if (activation := _activation(module)) and experts.can_group(module):
                module.forward = partial(experts.forward, module, partial(ops.gated, activation))
            else:
                never_waits = False
        elif type(module).__name__ in PRE_NORM and (activation := _activation(module.mlp)):
            outputs = module.self_attn.o_proj, module.mlp.down_proj
            if all(type(one) is nn.Linear and one.bias is None for one in outputs):
                module.self_attn.o_proj.forward = lambda mixed: mixed
                module.forward = partial(_pre_norm_block, partial(ops.gated, activation), module)
    return never_waits


def _pre_norm_block(gated: Callable[[Tensor, Tensor], Tensor], block: Any, hidden: Tensor, **options: Any) -> Tensor:
    """The two output products add to the stream themselves, in place, which spares two passes over it."""
    stream, mlp = hidden[0], block.mlp
    mixed = block.self_attn(block.input_layernorm(hidden), **options)[0]
    stream.addmm_(mixed[0], block.self_attn.o_proj.weight.T)
    normed = block.post_attention_layernorm(hidden)
    stream.addmm_(gated(mlp.gate_proj(normed), mlp.up_proj(normed))[0], mlp.down_proj.weight.T)
    return hidden


def _activation(module: nn.Module) -> str | None:
    return ACTIVATIONS.get(type(getattr(module, "act_fn", getattr(module, "activation_fn", None))).__name__)


def _norm(ops: ModuleType, module: Any, eps: float, style: tuple[int, bool], *inputs: Tensor) -> Tensor:
    return ops.rms_norm(module.weight, eps, *style, *inputs)


def _gated_mlp(gated: Callable[[Tensor, Tensor], Tensor], mlp: Any, x: Tensor) -> Tensor:
    gate, up = mlp.gate_up_proj(x).chunk(2, -1) if hasattr(mlp, "gate_up_proj") else (mlp.gate_proj(x), mlp.up_proj(x))
    return mlp.down_proj(gated(gate, up))


def _rotates_as_llama(module: nn.Module) -> bool:
    rotate = getattr(sys.modules[type(module).__module__], "apply_rotary_pos_emb", None)
    return rotate is not None and type(module).__name__ != "Gemma4TextAttention"


class Joined:
    """Small projections of one input as a single product. transformers calls the first of them first.

    Their weights become views of the joined matrix: no value changes, and no memory is added.
    """

    def __init__(self, linears: list[Any]) -> None:
        self.linears = linears
        self.sizes = [linear.out_features for linear in linears]
        self.weight = self._join([linear.weight for linear in linears])
        self.bias = None if linears[0].bias is None else self._join([linear.bias for linear in linears])
        self.pending: dict[int, Tensor] = {}

    def install(self) -> None:
        for index, linear in enumerate(self.linears):
            linear.forward = partial(self._project, index)

    def _join(self, parts: list[Tensor]) -> Tensor:
        first, shape = parts[0].data, (sum(self.sizes), *parts[0].shape[1:])
        size = sum(part.nbytes for part in parts)
        if {(x.untyped_storage().data_ptr(), x.untyped_storage().nbytes()) for x in parts} == {
            (first.data_ptr(), size)
        }:
            return first.as_strided(shape, first.stride())  # this model has been wrapped before
        joined = torch.cat([part.data for part in parts])
        for part, view in zip(parts, joined.split(self.sizes), strict=True):
            part.data = view
        return joined

    def _project(self, index: int, x: Tensor) -> Tensor:
        if index == 0:
            self.pending = dict(enumerate(nn.functional.linear(x, self.weight, self.bias).split(self.sizes, dim=-1)))
        return self.pending.pop(index)
