"""transformers' model, rewired to take a Batch: our attention and cache, and steering after each block."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import sdpa_kernel
from torch.utils._pytree import tree_map_only
from transformers import AttentionInterface

from steerproof.engine import attention, deltanet, sampling, tuning
from steerproof.engine.batch import Batch, Cache, Segment
from steerproof.engine.compiling import compile_ahead
from steerproof.engine.rows import Steer
from steerproof.engine.steering import Steering
from steerproof.engine.trunk import Trunk, leaders_first, trunks_of
from steerproof.engine.twin import twin_of

Observer = Callable[[int, Tensor], None]  # a layer, and its output: [token, width]


@dataclass(frozen=True)
class Pass:
    """Travels to the blocks as a keyword argument of transformers' forward."""

    batch: Batch
    steering: Steering
    observe: Observer | None = None  # after steering
    last_layer: int | None = None  # stop after it, where no logits are wanted
    keys_only: bool = False  # or already once its keys are in the cache
    trunks: Mapping[int, Trunk] = field(default_factory=dict)  # by layer
    before_steering: Observer | None = None
    start: tuple[int, Tensor] | None = None  # a layer and its output, where only the blocks above it are to run


class _DeepEnough(Exception):
    pass


class Network:
    padded = False  # its rows lie end to end, unlike the general path's

    def __init__(self, hf_model: Any, choose: Callable[..., tuning.Path] = tuning.choose_path) -> None:
        self.decoder = twin_of(hf_model.get_decoder(), {})
        self.head = twin_of(hf_model.get_output_embeddings(), {})
        self.config = self.decoder.config
        blocks = self.decoder.h if hasattr(self.decoder, "h") else self.decoder.layers
        self.depth, self.width = len(blocks), self.config.hidden_size
        embedding = self.decoder.get_input_embeddings().weight
        self.device, self.dtype, self.vocabulary = embedding.device, embedding.dtype, len(embedding)
        self.devices = [next(block.parameters()).device for block in blocks]
        self.weights = list(hf_model.parameters())
        self.recurrent = any(map(deltanet.is_deltanet, self.decoder.modules()))
        # Gemma 4's upper blocks borrow the keys of lower ones, token for token.
        self.can_share_trunk = not getattr(self.config, "num_kv_shared_layers", 0)
        self.logit_rows = sampling.logit_rows(self.device, self.vocabulary)
        self.context: int = self.config.max_position_embeddings
        self.longest_row = _fix_rotary_frequencies(self.decoder) or self.context

        path = choose(self.decoder, self.head)
        self.path, self.graphs, self.block_mass = path.description, path.graphs, path.block_mass
        self.has_kernels = path.attention is not attention
        # transformers builds no mask for an attention function that it does not know. Its sdpa ignores a soft cap.
        caps = self.config._attn_implementation != "sdpa"
        name = f"{path.attention.__name__.replace('.', '_')}_{caps}"
        AttentionInterface.register(name, partial(_attend, path.attention, caps))
        self.config._attn_implementation = name
        for module in filter(deltanet.is_deltanet, self.decoder.modules()):
            module.forward = partial(deltanet.forward, module, path.recur)
        for layer, block in enumerate(blocks):
            block.forward = partial(_run_block, block.forward, layer, self.devices[layer], path.steer)
        norm = self.decoder.ln_f if hasattr(self.decoder, "ln_f") else self.decoder.norm
        norm.forward = partial(_run_on, norm.forward, next(norm.parameters(), embedding).device)

    def run(self, work: Pass) -> Tensor:
        """The final norm's output, [token, width]; empty where the pass stops at `last_layer`."""
        tokens, positions = work.batch.tokens[None], work.batch.positions[None]
        with contextlib.suppress(_DeepEnough), sdpa_kernel(attention.BACKENDS):
            return self.decoder(input_ids=tokens, position_ids=positions, use_cache=False, work=work)[0][0]
        return torch.empty(0)

    def logits(self, hidden: Tensor) -> Tensor:
        logits = self.head(hidden.to(self.head.weight.device))
        if cap := getattr(self.config, "final_logit_softcapping", None):
            logits = logits.div_(cap).tanh_().mul_(cap)
        return logits

    def warm_up(self) -> None:
        """Compile any kernels and run a token, so that a rewiring that does not fit the model fails now."""
        if self.has_kernels and self.device.type == "cuda":
            compile_ahead(self._launch_every_kernel)
        _ = self.cache_bytes

    @cached_property
    def cache_bytes(self) -> tuple[int, int]:
        """What one token and one recurrent state take in the cache, found by running a token."""
        cache, zero = Cache(addresses=1, states=2), np.zeros(1, dtype=np.int64)
        with torch.inference_mode():
            self.run(lay_out(self, [Segment(zero, zero, zero)], cache, Steering([], self.devices))[0])
        state = sum(pool[0].nbytes for pools in cache.recurrent.values() for pool in pools)
        return sum(pool.nbytes for pool in cache.keys_values.values()), state

    @torch.inference_mode()
    def _launch_every_kernel(self) -> None:
        steers = (Steer(np.zeros(self.width), 0),)
        steering, text = Steering([steers], self.devices), np.zeros(min(self.context, 1024), dtype=np.int64)
        for tokens in (16, 2):  # as for prompts, and as for a step
            segment = Segment(text, text, steering.codes(steers, 0, tokens))
            hidden = self.run(lay_out(self, [segment], Cache(addresses=1, states=2), steering)[0])
        self.block_mass(self.logits(hidden), 1.0)


def lay_out(network: Network, segments: Sequence[Segment], cache: Cache, steering: Steering) -> tuple[Pass, list[int]]:
    """A pass over the segments, and the index in it of each one's first token."""
    order, leaders = leaders_first(segments) if network.can_share_trunk else (list(range(len(segments))), [])
    ordered = [segments[index] for index in order]
    batch = Batch.of(ordered, cache, network.device)
    firsts = dict(zip(order, np.cumsum([0, *map(len, ordered[:-1])]).tolist(), strict=True))
    trunks = trunks_of(ordered, leaders, batch, network.depth) if leaders else {}
    return Pass(batch, steering, trunks=trunks), [firsts[index] for index in range(len(segments))]


def _fix_rotary_frequencies(decoder: Any) -> int | None:
    """Some change once a batch's longest text passes a length. Keep the first, and say up to where they hold."""
    rotary = getattr(decoder, "rotary_emb", None)
    if rotary is None or (kind := rotary.rope_type) not in ("dynamic", "longrope"):
        return None
    rotary.rope_type, rotary._buffers = "default", rotary._buffers | {"inv_freq": rotary.original_inv_freq}
    return decoder.config.rope_parameters["original_max_position_embeddings"] if kind == "longrope" else None


def _attend(
    ops: ModuleType,
    caps: bool,
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: None,
    **options: Any,
) -> tuple[Tensor, None]:
    """What transformers' attention modules call, on [1, head, token, dim]."""
    batch: Batch = options["batch"]
    pool = batch.cache.attention_pool(module.layer_idx, key)
    ops.remember(pool, batch.addresses, key, value)
    if batch.address_copies is not None:
        pool.index_copy_(0, batch.address_copies[1], pool.index_select(0, batch.address_copies[0]))
    if options["keys_only"]:
        raise _DeepEnough
    softcap = options.get("softcap") if caps else None
    return ops.attend(query, pool, batch, options["scaling"], options.get("sliding_window"), softcap), None


def _run_on(forward: Callable[[Tensor], Tensor], device: torch.device, hidden: Tensor) -> Tensor:
    return forward(hidden.to(device))


def _run_block(
    forward: Callable[..., Tensor],
    layer: int,
    device: torch.device,
    steer: Callable[..., Tensor],
    *args: Any,
    work: Pass,
    **kwargs: Any,
) -> Tensor:
    if work.start and layer <= work.start[0]:
        return work.start[1]
    batch, trunk, is_last = work.batch.to(device), work.trunks.get(layer), layer == work.last_layer
    if batch is not work.batch:
        args, kwargs = _map_tensors(lambda tensor: tensor.to(device), args, kwargs)
    if trunk:
        args, kwargs = _map_tensors(lambda tensor: tensor[:, : len(trunk.batch.tokens)], args, kwargs)
    part = trunk.batch.to(device) if trunk else batch
    hidden = forward(*args, batch=part, keys_only=is_last and work.keys_only, **kwargs)
    if trunk:
        hidden = hidden.index_select(1, trunk.origin.to(device))
    if work.before_steering:
        work.before_steering(layer, hidden[0])
    hidden = work.steering.apply(layer, hidden, batch, steer)
    if work.observe:
        work.observe(layer, hidden[0])
    if is_last:
        raise _DeepEnough
    return hidden


def _map_tensors(change: Callable[[Tensor], Tensor], args: Any, kwargs: dict[str, Any]) -> Any:
    """Dictionaries pass as they are: Gemma 4's blocks write to one."""
    return tree_map_only(Tensor, change, (args, kwargs), is_leaf=lambda x: isinstance(x, dict) and x is not kwargs)
