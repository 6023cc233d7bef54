"""Choose the fastest path that this model can take on this hardware."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from steerproof.engine import attention, deltanet, families, hardware, sampling, small_ops, steering
from steerproof.engine.fusing import fuse, fuse_for_card

# By the model_type of the text model, so a multimodal wrapper counts as the model inside it. Each has a parity test.
FAMILIES = (
    *("gemma2", "gemma3_text", "gemma4_text", "gpt2", "llama", "mistral", "mixtral", "olmo2", "olmo3", "phi3"),
    *("qwen2", "qwen3", "qwen3_5_moe_text", "qwen3_5_text", "qwen3_moe", "smollm3"),
)


@dataclass(frozen=True)
class Path:
    """The functions that a network runs on. The defaults are plain torch, for any device."""

    description: str
    attention: ModuleType = attention
    recur: deltanet.Recurrence = deltanet.recur
    steer: Callable[..., Tensor] = steering.steer_tokens
    block_mass: sampling.BlockMass = sampling.block_mass
    graphs: bool = False


def obstacle_to_rewiring(hf_model: Any) -> str | None:
    """Why this model needs the general path, if it does."""
    if (family := hf_model.config.get_text_config().model_type) not in FAMILIES:
        return f"there is no tuned one for {family}"
    return families.obstacle_to_rewiring(hf_model)


def choose_path(decoder: Any, head: Any) -> Path:
    """It also rewires the small operations, so both arguments must be twins."""
    devices = {weight.device for weight in decoder.parameters()} | {head.weight.device}
    if devices == {torch.device("cpu")}:
        fuse(decoder, small_ops)
        for module in (*decoder.modules(), head):
            if type(module).__name__ in ("Linear", "Conv1D"):
                module.forward = partial(small_ops.in_fours, module.forward)
        return Path("tuned CPU path: packed rows, shared prefixes")
    if obstacle := _obstacle_to_kernels(decoder.config, devices):
        return plain_path(decoder, head, obstacle)
    return kernel_path(decoder, head)


def _obstacle_to_kernels(config: Any, devices: set[torch.device]) -> str | None:
    device, *others = devices
    if others:
        return f"the model is spread over {len(devices)} devices"
    if device.type != "cuda":
        return f"there is no tuned one for {device.type}"
    if torch.cuda.get_device_capability(device) < (8, 0):
        return "the card is older than Ampere"
    if getattr(config, "linear_conv_kernel_dim", 4) != 4:
        return "the fused convolution is written for a width of 4"
    return hardware.obstacle_to_triton()


def plain_path(decoder: Any, head: Any, obstacle: str) -> Path:
    devices = {weight.device for weight in (*decoder.parameters(), head.weight)}
    # transformers' delta rule may tune itself, which cannot be recorded.
    graphs = fuse_for_card(decoder, small_ops) and not any(map(deltanet.is_deltanet, decoder.modules()))
    return Path(f"plain path, because {obstacle}", graphs=graphs and len(devices) == 1 and head.weight.is_cuda)


def kernel_path(decoder: Any, head: Any) -> Path:
    from steerproof.engine import kernels, kernels_attention, kernels_deltanet

    graphs = fuse_for_card(decoder, kernels) and head.weight.is_cuda
    parts = "graphs, fused kernels, shared prompts" if graphs else "fused kernels, shared prompts"
    functions = kernels_attention, kernels_deltanet.recur, kernels.steer_tokens, kernels.block_mass
    return Path(f"tuned CUDA path: {parts}", *functions, graphs)
