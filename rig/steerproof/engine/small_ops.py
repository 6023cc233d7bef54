"""A block's small operations in plain torch, in fewer calls and passes than transformers makes. See kernels.py."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import gelu, pad, silu

FEW = 2**14  # elements; with so few, a CPU spends longer on the calls than on the arithmetic


def in_fours(product: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`product(x)`, the same on one thread as on several.

    MKL rounds a few leftover rows by how it dealt them out, so a serial run and xdist's workers would disagree.
    """
    rows = x.shape[-2]
    if rows % 4 == 0 or not 4 < rows < 16:
        return product(x)
    return product(pad(x, (0, 0, 0, -rows % 4)))[..., :rows, :]


def rms_norm(weight: Tensor, eps: float, offset: int, rounds: bool, x: Tensor, gate: Tensor | None = None) -> Tensor:
    if x.is_cpu and x.numel() > FEW:  # torch's own makes more passes there
        length = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float32)
        normed = x * (length * length).div_(x.shape[-1]).add_(eps).rsqrt_()
        normed = normed.to(x.dtype) if rounds else normed
    else:
        normed = torch.rms_norm(x if rounds else x.float(), x.shape[-1:], None, eps)
    normed *= weight.float() + offset if offset else weight
    if gate is not None:
        normed = normed * silu(gate.float())
    return normed if normed.dtype == x.dtype else normed.to(x.dtype)


def rotate(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    dim = cos.shape[-1]
    sin = sin * _signs(dim, sin.dtype, sin.device)
    for heads in (q, k) if dim == q.shape[-1] else (q[..., :dim], k[..., :dim]):
        turned = heads.roll(dim // 2, -1)
        heads.mul_(cos).addcmul_(turned, sin)
    return q, k


@cache
def _signs(dim: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor([-1, 1], dtype=dtype, device=device).repeat_interleave(dim // 2)


def gated(activation: str, gate: Tensor, up: Tensor) -> Tensor:
    return (silu(gate, inplace=True) if activation == "silu" else gelu(gate, approximate="tanh")).mul_(up)
