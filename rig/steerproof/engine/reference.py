"""What preflight compares the engine with: the user's own modules, one row, no cache, and a hook placed by hand."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import sdpa_kernel

from steerproof.engine.attention import BACKENDS
from steerproof.engine.deltanet import reference_prefill
from steerproof.engine.families import blocks_of
from steerproof.engine.rows import Edit, Intervention


def steer_by_hand(steers: Sequence[Intervention], layer: int, depth: int, states: Tensor, at: Sequence[int]) -> Tensor:
    """`states` is [token, width], and `at` has their positions. It shares no code with steering.py."""
    states = states.clone()
    for steer in steers:
        start, stop = steer.span
        tokens = [n for n, own in enumerate(at) if (start is None or own >= start) and (stop is None or own < stop)]
        if layer not in steer.layers(depth) or not tokens:
            continue
        if isinstance(steer, Edit):
            states[tokens] = steer.function(states[tokens])
            continue
        before, vector = states[tokens].float(), torch.tensor(steer.vectors(depth)[layer], device=states.device)
        if steer.kind == "add":
            after = before + vector
        else:
            unit = vector / vector.norm()
            along = before @ unit
            wanted = along.clamp(*steer.cap) if steer.cap else (1 - steer.ablate) * along
            after = before + torch.outer(wanted - along, unit)
        if steer.keep_norm:
            after *= before.norm(dim=1, keepdim=True) / after.norm(dim=1, keepdim=True)
        states[tokens] = after.to(states)
    return states


def plain_forward(
    hf_model: Any, prompt: Sequence[int], answer: Sequence[int], steers: Sequence[Intervention]
) -> tuple[Tensor, Tensor]:
    """From the last prompt token on: each block's output, [token, layer, width], and the logits."""
    blocks, last = blocks_of(hf_model), len(prompt) - 1
    states: dict[int, Tensor] = {}

    def hook(layer: int, block: Any, inputs: Any, output: Any) -> None:
        hidden = (output[0] if isinstance(output, tuple | list) else output)[0]
        hidden.copy_(steer_by_hand(steers, layer, len(blocks), hidden, range(-last, len(answer) + 1)))
        states[layer] = hidden[last:].to("cpu", torch.float32, copy=True)

    handles = [block.register_forward_hook(partial(hook, layer)) for layer, block in enumerate(blocks)]
    training = hf_model.training
    try:
        with torch.no_grad(), sdpa_kernel(BACKENDS), reference_prefill(hf_model):
            tokens = torch.tensor([[*prompt, *answer]], device=hf_model.get_input_embeddings().weight.device)
            logits = hf_model.eval()(tokens, use_cache=False).logits[0, last:].float()
    finally:
        hf_model.train(training)
        for handle in handles:
            handle.remove()
    return torch.stack([states[layer] for layer in range(len(blocks))], dim=1), logits
