"""A wave: rows that go through transformers' own forward pass together, as one padded rectangle with one cache."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.nn.attention import sdpa_kernel
from transformers import DynamicCache

from steerproof.engine.attention import BACKENDS
from steerproof.engine.batch import upload
from steerproof.engine.families import blocks_of
from steerproof.engine.growing_cache import grow_in_place, holds_only_keys, join_rows
from steerproof.engine.stretch import Stretch
from steerproof.errors import InputError

ID, CODE, REAL = range(3)  # a text is [3, token]: each token's id, its steering code, and 1, where padding has 0
POSITION = REAL  # on the device, the last of them is its position
CACHE_NAMES = ("cache", "past_key_values", "cache_params", "state")  # by family, and by version of transformers

Steer = Callable[[int, Tensor], Tensor]  # a layer and its output, [1, token, width]


class Output(NamedTuple):
    """For the wanted tokens, row after row."""

    logits: Tensor | None
    states: list[Tensor]  # for each block that ran, [token, width]


@dataclass(frozen=True)
class Task:
    """What a pass does besides running the model."""

    # For the tokens' codes: what steers them, and the layers where it may.
    steering: Callable[[Tensor], tuple[Steer, Sequence[int]]] = lambda codes: (lambda layer, hidden: hidden, ())
    states: bool = True
    last_layer: int | None = None


class _DeepEnough(Exception):
    pass


class Forward:
    """Calls the user's own model, with hooks that last as long as the call."""

    def __init__(self, hf_model: Any) -> None:
        self.model = hf_model.get_base_model() if hasattr(hf_model, "get_base_model") else hf_model  # peft's wrapper
        self.blocks, self.head = list(blocks_of(self.model)), self.model.get_output_embeddings()
        self.device = self.model.get_input_embeddings().weight.device
        self.width: int = self.model.config.get_text_config().hidden_size
        self.modules = list(self.model.modules())
        self.arguments = _arguments(type(self.model))
        self.cache_name = next((name for name in CACHE_NAMES if name in self.arguments), None)

    def new_cache(self) -> Any:
        """As `generate` makes it. None leaves that to the model."""
        if not self.model._supports_default_dynamic_cache():
            return None
        return DynamicCache(config=self.model.config.get_text_config(decoder=True))

    @cached_property
    def caches_only_keys(self) -> bool:
        return holds_only_keys(grow_in_place(self.new_cache()))

    def __call__(self, text: Tensor, wanted: np.ndarray, task: Task, **inputs: Any) -> tuple[Output, Any]:
        """`text` is [3, row, token], and `wanted` a mask of the same rows and tokens. Also returns the cache."""
        shape, (steer, steered_layers) = text.shape[1:], task.steering(text[CODE].flatten())
        # On a GPU a step takes as long as the host does, so only the blocks that need a hook get one.
        hooked = range(len(self.blocks)) if task.states else steered_layers
        chosen = None if wanted.all() else upload(np.flatnonzero(wanted), self.device)
        states: list[Tensor] = []
        ran: list[object] = []

        def choose(hidden: Tensor) -> Tensor:
            flat = hidden.flatten(0, 1)
            return flat if chosen is None else flat.index_select(0, chosen.to(hidden.device))

        def after_block(layer: int, block: Any, _: Any, output: Any) -> Any:
            hidden = self._stream(output, shape, in_turn=layer in hooked[len(ran) : len(ran) + 1])
            ran.append(block)
            flat = hidden.reshape(1, -1, self.width)
            if (steered := steer(layer, flat)) is not flat:
                hidden = steered.to(hidden.dtype).view(hidden.shape)
            if task.states:
                states.append(choose(hidden).clone())  # the next block may add to it in place
            if layer == task.last_layer:
                raise _DeepEnough
            return hidden if isinstance(output, Tensor) else type(output)((hidden, *output[1:]))

        def before_head(head: Any, arguments: tuple[Tensor, ...]) -> Any:
            """Logits are large, so only the wanted tokens get any. What the model does to them next is its own."""
            ran.append(head)
            return choose(arguments[0])[None] if wanted.any() else arguments[0][:1, :1], *arguments[1:]

        inputs |= {"input_ids": text[ID], "position_ids": text[POSITION]}
        given = {name: value for name, value in inputs.items() if name in self.arguments}
        with ExitStack() as stack, sdpa_kernel(BACKENDS), suppress(_DeepEnough):
            for module in [module for module in self.modules if module.training]:
                module.training = False
                stack.callback(setattr, module, "training", True)
            for layer in hooked:
                stack.enter_context(self.blocks[layer].register_forward_hook(partial(after_block, layer)))
            stack.enter_context(self.head.register_forward_pre_hook(before_head))
            output = self.model(**given, return_dict=True)
            if len(ran) - (ran_head := self.head in ran) != len(hooked):
                raise self.unsteerable("its forward pass does not run each block once")
            logits = output.logits[0] if ran_head else choose(output.logits)
            return Output(logits, states), next((output[name] for name in output if name in CACHE_NAMES), None)
        return Output(None, states), None

    def unsteerable(self, cause: str) -> InputError:
        return InputError(f"The architecture {self.model.config.model_type!r} cannot be steered rightly: {cause}.")

    def _stream(self, output: Any, shape: tuple[int, ...], in_turn: bool) -> Tensor:
        hidden, *others = [output] if isinstance(output, Tensor) else output
        if not in_turn:
            raise self.unsteerable("its forward pass does not run each block once")
        if hidden.shape != (*shape, self.width) or any(getattr(one, "shape", None) == hidden.shape for one in others):
            raise self.unsteerable("its blocks do not pass on one state for each token, of the model's width")
        return hidden


def _arguments(kind: type) -> set[str]:
    """What its forward takes, and what a subclass's hands on to its parent's."""
    names: set[str] = set()
    for forward in filter(None, (vars(base).get("forward") for base in kind.__mro__)):
        parameters = inspect.signature(forward).parameters
        names |= parameters.keys()
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            break
    return names


@dataclass(eq=False)
class Wave:
    forward: Forward
    text: np.ndarray  # [3, row, token]: all that the cache has seen
    cache: Any = None
    rows: dict[int, int] = field(default_factory=dict)  # in decoding, the row of each unfinished slot's state
    stretch: Stretch | None = None  # while there is one, each pass is a step, and no row leaves

    @classmethod
    def empty(cls, forward: Forward, rows: int, grows: bool) -> "Wave":
        cache = forward.new_cache()
        return cls(forward, np.zeros((3, rows, 0), dtype=np.int64), grow_in_place(cache) if grows else cache)

    @classmethod
    def joined(cls, waves: Sequence["Wave"]) -> "Wave":
        """Of one length. Several must have caches that hold only keys."""
        if len(waves) > 1:
            join_rows([wave.cache for wave in waves])
        return cls(waves[0].forward, np.concatenate([wave.text for wave in waves], axis=1), waves[0].cache)

    def extend(self, text: np.ndarray, wanted: np.ndarray, task: Task, last: bool = False) -> Output:
        """Run more tokens in every row. In the `last` pass, padding after a row's tokens needs no mask."""
        self.text = np.concatenate([self.text, text], axis=2)
        real, count = self.text[REAL], text.shape[2]
        inputs = np.stack([text[ID], text[CODE], (real.cumsum(1)[:, -count:] - 1) * text[REAL]])
        if self.stretch:
            return self._recorded_step(self.stretch, inputs, wanted, task)
        mask = self._mask
        if (layers := getattr(self.cache, "layers", None)) and not any(hasattr(layer, "keys") for layer in layers):
            mask = mask[:, -count:]  # a state-space model has no earlier tokens to mask
        device, use_cache = self.forward.device, not last or real.shape[1] > count
        options = {"attention_mask": upload(mask, device), "use_cache": use_cache}
        if self.forward.cache_name and use_cache:
            options[self.forward.cache_name] = self.cache
        output, self.cache = self.forward(upload(inputs, device), wanted, task, **options)
        return output

    def begin_stretch(self) -> None:
        self.stretch = Stretch(self.cache, self._mask, self.forward.device)

    def end_stretch(self) -> None:
        if self.stretch:
            self.stretch.end()
        self.stretch = None

    def keep(self, rows: Sequence[int]) -> None:
        """These rows, in this order, some perhaps several times."""
        self.cache.reorder_cache(upload(np.array(rows), self.forward.device))
        self.text = self.text[:, rows]

    @property
    def _mask(self) -> np.ndarray:
        """Padding on the right stays visible, to itself alone: some models fail on a token that sees nothing."""
        return np.maximum.accumulate(self.text[REAL], axis=1)

    def _recorded_step(self, stretch: Stretch, inputs: np.ndarray, wanted: np.ndarray, task: Task) -> Output:
        def forward(inputs: Tensor, mask: Tensor, cache: Any) -> Output:
            options = {"attention_mask": mask, "use_cache": True, str(self.forward.cache_name): cache}
            return self.forward(inputs, np.ones_like(wanted), task, **options)[0]

        logits, states = stretch.step(forward, inputs)
        chosen = upload(np.flatnonzero(wanted), self.forward.device)  # a copy, too, since the next step writes there
        return Output(None if logits is None else logits[chosen], [each[chosen] for each in states])


def rectangle(texts: Sequence[np.ndarray], side: str) -> np.ndarray:
    """Texts padded on one `side`, left or right."""
    padded = np.zeros((3, len(texts), max(text.shape[1] for text in texts)), dtype=np.int64)
    for row, text in enumerate(texts):
        start = padded.shape[2] - text.shape[1] if side == "left" else 0
        padded[:, row, start : start + text.shape[1]] = text
    return padded
