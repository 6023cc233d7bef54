"""A language model that generates and reads in large batches, with its own steering and seed for each row."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from functools import cached_property
from os import PathLike
from typing import Any, cast

import numpy as np
import torch

from steerproof.engine import families, guard, loading, replay, tuning, unsteered
from steerproof.engine.attempts import Progress, Result, increments, within_memory
from steerproof.engine.chat import Chat
from steerproof.engine.decode import Decoded, Decoder
from steerproof.engine.edits import TriedEdits
from steerproof.engine.encoding import Encoder
from steerproof.engine.general import GeneralNetwork
from steerproof.engine.network import Network
from steerproof.engine.parts import Parts
from steerproof.engine.prompts import TokenRow, prefix_lengths
from steerproof.engine.read import Read, Reader, Wanted
from steerproof.engine.rows import Answer, Continuation, Generation, Reading, Request, Sampling, check_layer
from steerproof.engine.shapes import Shapes, plan_decoding, plan_reading, reading_rows, shard_rows
from steerproof.engine.steering import Steers
from steerproof.engine.twin import quick_lookups
from steerproof.errors import InputError

METHOD = "3"  # raise it with any change to the schedule or the arithmetic: old shards then no longer replay


class Model:
    """Wraps a transformers causal language model, and leaves it as it was.

    `batch` caps the rows run at once. `general` runs it through transformers' own forward pass, as any model is that
    the tuned engine does not know.
    """

    def __init__(self, hf_model: Any, tokenizer: Any, batch: int | None = None, *, general: bool = False) -> None:
        guard.refuse_hooks(hf_model)
        families.check_generates(hf_model.config)
        if hf_model.get_output_embeddings() is None:
            raise InputError(f"{type(hf_model).__name__} has no output head. Load it with AutoModelForCausalLM.")
        if any(weight.is_meta for weight in hf_model.parameters()):
            raise InputError("Some of the model's weights are offloaded. Raise model.gpus, or use a smaller model.")
        if batch is not None and batch < 1:
            raise InputError(f"batch must be at least 1, not {batch}.")
        self.hf_model, self.tokenizer, self.batch, self.chat = hf_model, tokenizer, batch, Chat(tokenizer)
        self.on_note: Callable[[str], None] = warnings.warn
        why = "it was asked for" if general else tuning.obstacle_to_rewiring(hf_model)
        self.network = self._general(why) if why else self._tuned()
        self.depth: int = self.network.depth
        self.width: int = self.network.width
        self._encoder = Encoder(self.chat, self.network.context, self.network.vocabulary)
        self._edits = TriedEdits(self._ordinary_states)
        self._guard = guard.Guard(hf_model)

    @classmethod
    def load(
        cls,
        name_or_folder: str | PathLike[str],
        dtype: str = "auto",
        *,
        revision: str | None = None,
        gpus: int = 1,
        trust_remote_code: bool = False,
        batch: int | None = None,
        general: bool = False,
    ) -> "Model":
        """Load safetensors weights onto the GPU if one is visible, or spread them over `gpus` of them."""
        hf_model, tokenizer = loading.load(str(name_or_folder), dtype, revision, gpus, trust_remote_code)
        return cls(hf_model, tokenizer, batch, general=general)

    @property
    def path(self) -> str:
        return self.network.path

    @property
    def engine_id(self) -> dict[str, str]:
        """What a replay depends on, beyond the libraries' versions, the processor and the path."""
        return {"method": METHOD} | replay.engine_id(self.network, self.hf_model)

    @property
    def repeatable(self) -> bool:
        """Whether another process can give the same bits."""
        return replay.is_repeatable(self.engine_id)

    def generate(
        self, requests: Sequence[Request], max_new_tokens: int = 256, temperature: float = 1.0
    ) -> list[Answer]:
        """One answer for each request, in order. Temperature 0 is greedy."""
        return self.decode(list(requests), Sampling(max_new_tokens, temperature)).answers

    def decode(
        self,
        requests: Sequence[Request],
        sampling: Sampling,
        *,
        capture: Sequence[int] = (),
        shapes: dict[str, Any] | None = None,
        progress: Progress | None = None,
        unsteered_too: bool = False,
        on_part: Callable[[dict[int, Answer], dict[str, Any]], None] = lambda answers, shapes: None,
    ) -> Generation:
        """Generate one shard. The same requests with the result's `shapes` give the same text, bit for bit.

        `on_part` hears of a long shard's first answers, by their index, while the rest are still to come.
        """
        limit, layers, report = sampling.max_new_tokens, self._layers(capture), increments(progress)
        if not (rows := self._checked([self._encoder.to_generate(request, limit) for request in requests])):
            return Generation([], {})
        self._guard.check()
        network = self._network_for(rows)
        scores = unsteered_too and unsteered.can_score(network) and any(map(unsteered.is_steered_late, rows))

        def attempt(plan: Shapes) -> Generation:
            decoder = Decoder(network, rows, plan, sampling, self._stop_tokens(), layers, scores)
            parts = Parts(decoder.prompts.order, network.device.type, lambda part: on_part(part, asdict(plan)))
            answers: dict[int, Answer] = {}

            def after_step(done: float) -> None:
                report(done)
                if len(answers) < len(rows):
                    parts.offer(answers)

            for one in decoder.run(after_step):
                answers[one.row] = self._answer(requests[one.row], one)
            logprobs = decoder.unsteered.logprobs() if decoder.unsteered else {}
            return Generation([answers[index] for index in range(len(rows))], asdict(plan), logprobs)

        if shapes is None:
            more_bytes = unsteered.token_bytes(network) if scores else 0
            plan = plan_decoding(network, prefix_lengths(rows), len(rows), limit, self.batch, more_bytes)
        else:
            plan = Shapes.from_json(shapes)
        return self._run(network, attempt, plan)

    def read(
        self,
        continuations: Sequence[Continuation],
        *,
        layers: Sequence[int] = (),
        logprob: bool = False,
        drift: bool = False,
        progress: Progress | None = None,
    ) -> list[Reading]:
        """Each given answer's states at `layers`, mean log-probability and drift, under its request's steering."""
        wanted = Wanted(self._layers(layers), logprob, drift=drift)
        if not wanted.layers and not wanted.logits:
            raise InputError("There is nothing to read. Give layers, logprob=True or drift=True.")
        rows = self._checked([self._encoder.to_read(continuation) for continuation in continuations])
        unsteered = list(dict.fromkeys(TokenRow(row.prompt, answer=row.answer) for row in rows)) if drift else []
        readings = []
        for row, read in zip(rows, self._read(rows + unsteered, wanted, progress, len(rows)), strict=False):
            mean = None if read.logprobs is None else float(read.logprobs.sum()) / max(1, len(row.answer))
            readings.append(Reading(mean, read.states, len(row.answer), *read.drift or ()))
        return readings

    def next_logprobs(
        self, prompts: Sequence[Sequence[int]], candidates: Sequence[int], *, progress: Progress | None = None
    ) -> np.ndarray:
        """[prompt, candidate]: the log-probability of each token as the next. Prompts share their common beginnings."""
        if not len(candidates):
            raise InputError("There is nothing to read. Give at least one candidate token.")
        wanted = Wanted(candidates=self._encoder.tokens(candidates))
        rows = self._checked([self._encoder.from_tokens(prompt) for prompt in prompts])
        found = [read.logprobs for read in self._read(rows, wanted, progress, len(rows))]
        return np.array(found, dtype=np.float32).reshape(len(rows), len(candidates))

    def check(self, requests: Sequence[Request], max_new_tokens: int) -> None:
        """Raise InputError for a request that could not run, without running any."""
        for request in requests:
            self._encoder.check(request, max_new_tokens)
        self._check_steers(request.steers for request in requests)

    def check_unchanged(self) -> None:
        """Raise InputError if the model has been hooked or changed in any way since it was wrapped."""
        self._guard.check(strict=True)

    def fall_back(self, why: str) -> None:
        """Leave the tuned path for the general one."""
        self.network = self._general(why)

    def shard_rows(self, max_new_tokens: int) -> int:
        """Answers enough to keep this kind of card busy for a minute or so."""
        return shard_rows(self.network, max_new_tokens)

    def reading_rows(self, tokens: int) -> int:
        """Likewise for readings of this length."""
        return reading_rows(self.network, tokens)

    def encode_answer(self, text: str) -> list[int]:
        return self.chat.encode_text(text)

    def token_text(self, token_id: int) -> str:
        return self.tokenizer.decode([token_id])

    def _tuned(self) -> Network:
        """It reaches into transformers' modules, which a new release may change in any way."""
        try:
            network = Network(self.hf_model)
            network.warm_up()
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            why = f"the tuned one broke ({describe_error(error)})"
            self.on_note(f"This model runs on the slower general path, because {why}.")
            return self._general(why)
        return network

    def _general(self, why: str) -> Network:
        return cast(Network, GeneralNetwork(self.hf_model, why))

    @cached_property
    def _for_long_rows(self) -> Network:
        return self._general("the rotary embedding changes with a long text")

    def _network_for(self, rows: Sequence[TokenRow]) -> Network:
        longest = max(len(row.prompt) + row.limit + len(row.answer) for row in rows)
        return self.network if self.network.padded or longest <= self.network.longest_row else self._for_long_rows

    def _checked(self, rows: list[TokenRow]) -> list[TokenRow]:
        self._check_steers(row.steers for row in rows)
        return rows

    def _check_steers(self, by_row: Iterable[Steers]) -> None:
        steers = dict.fromkeys(steer for steers in dict.fromkeys(by_row) for steer in steers)
        for steer in steers:
            steer.check_fits(self.depth, self.width)
        self._edits.check(steers, self.network.devices, self.network.dtype)

    def _read(self, rows: list[TokenRow], wanted: Wanted, progress: Progress | None, counted: int) -> list[Read]:
        """`progress` adds up to `counted`."""
        if not rows:
            return []
        self._guard.check()
        network, report = self._network_for(rows), increments(progress, counted / len(rows))
        plan = plan_reading(network, prefix_lengths(rows), [len(row.answer) for row in rows], self.batch)
        return self._run(network, lambda plan: Reader(network, rows, plan, wanted).run(report), plan)

    def _run(self, network: Network, attempt: Callable[[Shapes], Result], plan: Shapes) -> Result:
        with quick_lookups(network.forward.modules if isinstance(network, GeneralNetwork) else ()):
            return within_memory(attempt, plan, network.device, self.on_note)

    def _ordinary_states(self) -> np.ndarray:
        """[layer, token, width], for a few tokens of plain text."""
        prompt = self.chat.encode_prompt("Tell me about the sea, and why it is 3% salt.", None)
        rows = [TokenRow(prompt[:end]) for end in sorted({*np.linspace(1, len(prompt), 8).astype(int).tolist()})]
        read = self._read(rows, Wanted(range(self.depth)), None, len(rows))
        return np.stack([one.states.prompt for one in read if one.states], axis=1)

    def _answer(self, request: Request, decoded: Decoded) -> Answer:
        fields = request.prompt, request.system, request.prefill, request.thinking
        text, thought, finished_thinking = self.chat.split_answer(*fields, decoded.tokens)
        finish: Any = "thinking" if not finished_thinking else "stop" if decoded.stopped else "length"
        return Answer(text, decoded.tokens, finish, decoded.logprob, decoded.states, thought)

    def _layers(self, layers: Sequence[int]) -> list[int]:
        for layer in layers:
            check_layer(layer, self.depth)
        return [int(layer) for layer in layers]

    def _stop_tokens(self) -> set[int]:
        stops: set[int] = set()
        for ids in (self.hf_model.generation_config.eos_token_id, self.tokenizer.eos_token_id):
            stops.update([ids] if isinstance(ids, int) else ids or ())
        return stops


def describe_error(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]:.200}"
