"""The three kinds of work for a model. A job knows its table, its shards, and how to compute one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from steerproof.engine import hardware
from steerproof.engine.rows import Answer, Continuation, Request, Sampling, pack_requests, unpack_requests
from steerproof.lab.models import versions
from steerproof.lab.tables import Tables, answer_key, reading_key
from steerproof.store import Row, Table, key_of
from steerproof.text import CHARACTERS_A_TOKEN

if TYPE_CHECKING:
    from steerproof.engine.model import Model

Counts = dict[str, int | float]

# By table, what is kept of a reading. The first two are kept for each set of layers.
READINGS: dict[str, Callable[[Any], Row]] = {
    "states": lambda reading: {"prompt": reading.states.prompt, "answer": reading.states.answer},
    "last states": lambda reading: {"last": reading.states.last},
    "logprobs": lambda reading: {"logprob": reading.logprob},
    "likelihoods": lambda reading: {"logprob": reading.logprob, "tokens": reading.tokens},
    "drifts": lambda reading: {"drift": reading.drift, "kl": reading.kl},
}


@dataclass(frozen=True)
class ShardProgress:
    """What the engine notes on the way, such as a halved batch, is stored with the rows for later reports."""

    advance: Callable[[float], None]
    on_stored: Callable[[], None] = lambda: None
    notes: list[str] = field(default_factory=list)

    @property
    def noted(self) -> Row:
        return {"notes": self.notes} if self.notes else {}


@dataclass(frozen=True, kw_only=True)
class Job:
    stage: str
    requests: dict[str, Request]  # by the key of each one's row
    model: str | None = None  # None is the model under study
    layers: tuple[int, ...] = ()

    noun: ClassVar[str]

    def table(self, tables: Tables) -> Table:
        raise NotImplementedError

    def shards(self, model: "Model", tables: Tables) -> list[list[str]]:
        raise NotImplementedError

    def compute(self, model: "Model", tables: Tables, keys: list[str], progress: ShardProgress) -> Counts:
        raise NotImplementedError

    def pack(self) -> Row:
        """As a row of the store, from which an idle worker can take it up. Any further field is plain JSON."""
        fields = vars(self) | {"requests": list(self.requests)}
        return {"noun": self.noun, "fields": fields} | pack_requests(list(self.requests.values()))


@dataclass(frozen=True, kw_only=True)
class Generate(Job):
    """States at `layers` are captured on the way, which saves reading them later."""

    max_new_tokens: int
    temperature: float
    unsteered_too: bool = False  # and so are steered answers' log-probabilities with no steering

    noun = "answers"

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.max_new_tokens, self.temperature)

    def table(self, tables: Tables) -> Table:
        return tables.of("answers")

    def shards(self, model: "Model", tables: Tables) -> list[list[str]]:
        model.check(list(self.requests.values()), self.max_new_tokens)
        return _cut(self.requests, model.shard_rows(self.max_new_tokens))

    def compute(self, model: "Model", tables: Tables, keys: list[str], progress: ShardProgress) -> Counts:
        requests = [self.requests[key] for key in keys]
        stored: set[int] = set()

        def store(answers: dict[int, Answer], shapes: Row) -> None:
            """The answers go last, so that a kill in between leaves their rows to be done again."""
            if not (new := {index: answer for index, answer in answers.items() if index not in stored}):
                return
            if self.layers:
                readings = (reading_key(requests[index], _array(each.token_ids)) for index, each in new.items())
                states = map(READINGS["states"], new.values())
                tables.of("states", self.layers).put(dict(zip(readings, states, strict=True)))
            meta = pack_requests(requests) | {"shapes": shapes, "engine": _engine(model), "batch": key_of(keys, shapes)}
            self.table(tables).put({keys[index]: _row(each) | progress.noted for index, each in new.items()}, meta)
            stored.update(new)
            progress.on_stored()

        generation = model.decode(
            requests,
            self.sampling,
            capture=self.layers,
            progress=progress.advance,
            unsteered_too=self.unsteered_too,
            on_part=store,
        )
        if unsteered := {
            reading_key(replace(requests[index], steer=None), _array(generation.answers[index].token_ids)): logprob
            for index, logprob in generation.unsteered.items()
        }:
            tables.of("logprobs").put({key: {"logprob": logprob} for key, logprob in unsteered.items()})
        store(dict(enumerate(generation.answers)), generation.shapes)
        tokens = sum(len(answer.token_ids) for answer in generation.answers)
        return {"answers_generated": len(keys), "tokens_generated": tokens}


@dataclass(frozen=True, kw_only=True)
class Replay(Generate):
    """Decode again with capture on: a stored answer within its whole shard and shapes, any other afresh."""

    noun = "replays"

    def table(self, tables: Tables) -> Table:
        return tables.of("replays", self.layers)

    def shards(self, model: "Model", tables: Tables) -> list[list[str]]:
        model.check(list(self.requests.values()), self.max_new_tokens)
        answers = tables.of("answers")
        foreign = {key: self.requests[key] for key in answers.missing(self.requests)}
        by_shard: dict[str, list[str]] = {}
        for key in self.requests:
            if key not in foreign:
                by_shard.setdefault(_batch_of(answers, key), []).append(key)
        return [*by_shard.values(), *_cut(foreign, model.shard_rows(self.max_new_tokens))]

    def compute(self, model: "Model", tables: Tables, keys: list[str], progress: ShardProgress) -> Counts:
        answers = tables.of("answers")
        saved = None if answers.missing(keys) else answers.shard_of(keys[0])
        requests = unpack_requests(saved.meta) if saved else [self.requests[key] for key in keys]
        # Another card or version may round otherwise, and then neither the shapes nor a mismatch mean anything.
        original = saved.meta if saved and saved.meta["engine"] == _engine(model) else None
        generation = model.decode(
            requests,
            self.sampling,
            capture=self.layers,
            shapes=original and original["shapes"],
            progress=lambda done: progress.advance(done * len(keys) / len(requests)),
        )
        token_text = cache(model.token_text)
        same_engine = original is not None and model.repeatable and not progress.notes
        rows = {
            answer_key(request, self.sampling): READINGS["states"](answer)
            | {"text": answer.text, "tokens": _array(answer.token_ids), "same_engine": same_engine}
            | {"pieces": [token_text(token) for token in answer.token_ids]}
            | progress.noted
            for request, answer in zip(requests, generation.answers, strict=True)
        }
        if saved:  # after a kill, the rest of a batch's rows were generated in another
            batch, lacking = _batch_of(answers, keys[0]), set(answers.missing(rows))
            rows = {key: row for key, row in rows.items() if key not in lacking and _batch_of(answers, key) == batch}
        self.table(tables).put(rows, {"engine": _engine(model)})
        return {"answers_replayed": len(rows)}


@dataclass(frozen=True, kw_only=True)
class Read(Job):
    answers: dict[str, tuple[Any, list[str]]]  # each as text or as a list of tokens, with its rival choices
    kinds: tuple[str, ...]  # of READINGS. The first is asked for, and the same pass leaves the others in the store

    noun = "readings"

    def table(self, tables: Tables, kind: str | None = None) -> Table:
        kind = kind or self.kinds[0]
        return tables.of(kind.replace(" ", "-"), self.layers if kind.endswith("states") else ())

    def shards(self, model: "Model", tables: Tables) -> list[list[str]]:
        prompts = {request.text for request in self.requests.values()}
        prompt = sum(map(len, prompts)) // CHARACTERS_A_TOKEN // len(self.requests)  # each runs once
        longest = max(len(answer) for answer, _ in self.answers.values())
        return _cut(self.requests, model.reading_rows(max(16, prompt) + longest))

    def compute(self, model: "Model", tables: Tables, keys: list[str], progress: ShardProgress) -> Counts:
        given = [(self.requests[key], *self.answers[key]) for key in keys]
        readings = model.read(
            [
                Continuation(request, answer if isinstance(answer, str) else tuple(answer), tuple(rivals))
                for request, answer, rivals in given
            ],
            layers=self.layers,
            logprob=not {"logprobs", "likelihoods"}.isdisjoint(self.kinds),
            drift="drifts" in self.kinds,
            progress=progress.advance,
        )
        for kind in reversed(self.kinds):
            rows = {key: READINGS[kind](reading) | progress.noted for key, reading in zip(keys, readings, strict=True)}
            self.table(tables, kind).put(rows, {"engine": _engine(model)})
        return {"answers_read": len(keys)}


def unpack_job(row: Row) -> Job:
    kind = next(kind for kind in (Generate, Replay, Read) if kind.noun == row["noun"])
    requests = dict(zip(row["fields"]["requests"], unpack_requests(row), strict=True))
    return kind(**row["fields"] | {"requests": requests})


def _cut(requests: dict[str, Request], most: int) -> list[list[str]]:
    """Shards of nearly one size, with equal prompts side by side so that each is computed once."""
    keys = sorted(requests, key=lambda key: (requests[key].system or "", str(requests[key].prompt), key))
    shards = -(-len(keys) // most)
    return [keys[len(keys) * index // shards : len(keys) * (index + 1) // shards] for index in range(shards)]


def _batch_of(answers: Table, key: str) -> str:
    """Equal for answers that were generated together, even if they were stored in parts."""
    shard = answers.shard_of(key)
    return shard.meta.get("batch") or next(iter(shard.rows))


def _row(answer: Answer) -> Row:
    row = {"text": answer.text, "tokens": _array(answer.token_ids), "finish": answer.finish, "logprob": answer.logprob}
    return row | ({"thought": answer.thought} if answer.thought else {})


def _array(tokens: Sequence[int]) -> np.ndarray:
    return np.array(tokens, dtype=np.int32)


def _engine(model: "Model") -> Row:
    libraries = {name: versions()[name] for name in ("steerproof", "torch", "transformers")}
    return libraries | {"processor": hardware.processor(), "path": model.path} | model.engine_id
