"""Ask for a whole stage at once, and only what the store lacks is computed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from steerproof.engine.rows import Request, Sampling, States
from steerproof.formats import check_model
from steerproof.lab.answers import Replayed, StoredAnswer
from steerproof.lab.engines import Engine, OnReady
from steerproof.lab.events import Emit, Note
from steerproof.lab.fits import stored_fit
from steerproof.lab.jobs import Generate, Job, Read, Replay
from steerproof.lab.models import Models
from steerproof.lab.tables import Continued, answer_key, reading_key
from steerproof.store import Row, Store, key_of


@dataclass(eq=False, repr=False)
class StoredWork:
    store: Store
    models: Models
    engine: Engine
    emit: Emit
    stands_in: bool = field(default=False, kw_only=True)  # the toy takes a real model's place, and so its vectors

    def note(self, text: str) -> None:
        self.emit(Note(text))

    def check(self, requests: Sequence[Request], model: str | None = None) -> None:
        """Raise, before any work, where an intervention does not fit the model or the model has been changed."""
        self.models.check_unchanged()
        identity = self.models.identity(model)
        for steer in {steer for request in requests for steer in request.steers}:
            steer.check_fits(identity.depth, identity.width)
            if not self.stands_in:
                check_model(getattr(steer, "fitted_on", ()), identity.name, identity.fingerprint)

    def generate(
        self,
        stage: str,
        requests: Sequence[Request],
        sampling: Sampling,
        capture: Sequence[int] = (),
        on_ready: Callable[[list[StoredAnswer]], None] = lambda answers: None,
        model: str | None = None,
        *,
        unsteered_too: Callable[[], bool] = lambda: False,
        ahead: Callable[[int], Sequence[Request]] = lambda rows: (),
    ) -> list[StoredAnswer]:
        """`on_ready` hears of answers while later shards are still to come, so that a judge can start on them.

        The last two are asked only if an answer is missing. `unsteered_too` says whether the answers' loss with no
        steering will be read. `ahead` gives requests that may be needed later, to make up a batch of so many rows.
        """
        keys = [answer_key(request, sampling) for request in requests]
        by_key = dict(zip(keys, requests, strict=True))
        job = Generate(stage=stage, requests=by_key, model=model, layers=tuple(capture), **vars(sampling))
        if keys and not self.models.stored_only and job.table(self.models.tables(model)).missing(keys):
            later = ahead(rows) if (rows := self.models.cheap_rows(model, sampling.max_new_tokens)) else ()
            batch = {answer_key(request, sampling): request for request in later} | by_key
            job = replace(job, requests=batch, unsteered_too=model is None and unsteered_too())

        def answers(keys: list[str]) -> list[StoredAnswer]:
            return [
                StoredAnswer(
                    by_key[key],
                    row["text"],
                    row["tokens"],
                    row["finish"],
                    row["logprob"],
                    row.get("thought"),
                    key,
                    model,
                )
                for key, row in zip(keys, self._rows(job, keys), strict=True)
            ]

        self._fill(job, lambda ready: on_ready(answers([key for key in ready if key in by_key])))
        return answers(keys)

    def replay(
        self, stage: str, requests: Sequence[Request], sampling: Sampling, layers: Sequence[int]
    ) -> list[Replayed]:
        keys = [answer_key(request, sampling) for request in requests]
        job = Replay(
            stage=stage, requests=dict(zip(keys, requests, strict=True)), layers=tuple(layers), **vars(sampling)
        )
        self._fill(job)
        return [
            Replayed(
                row["text"], row["tokens"], row["pieces"], States(row["prompt"], row["answer"]), row["same_engine"]
            )
            for row in self._rows(job, keys)
        ]

    def states(
        self, stage: str, answers: Sequence[Continued], layers: Sequence[int], *, logprobs_too: bool = False
    ) -> list[States]:
        """At the last prompt token and over the answer. With `logprobs_too`, the same pass stores those."""
        rows = self.read(stage, answers, ["states", *["logprobs"] * logprobs_too], layers)
        return [States(row["prompt"], row["answer"]) for row in rows]

    def last_states(self, stage: str, answers: Sequence[Continued], layers: Sequence[int]) -> list[np.ndarray]:
        """[layer, width] at each text's last token: the answer's, or for an empty answer the prompt's."""
        return [row["last"] for row in self.read(stage, answers, ["last states"], layers)]

    def logprobs(self, stage: str, answers: Sequence[Continued]) -> list[float]:
        """Each answer's mean log-probability a token, teacher-forced under its request's steering."""
        return [row["logprob"] for row in self.read(stage, answers, ["logprobs"])]

    def read(
        self,
        stage: str,
        answers: Sequence[Continued],
        kinds: Sequence[str],
        layers: Sequence[int] = (),
        *,
        rivals: Sequence[Sequence[str]] = (),
        model: str | None = None,
    ) -> list[Row]:
        """The first of `kinds`, which are those of jobs.READINGS. `rivals` are each answer's other choices."""
        rows = [(*answer, list(others)) for answer, others in zip(answers, rivals or [()] * len(answers), strict=True)]
        keys = [reading_key(*row) for row in rows]
        if self.models.stored_only:  # nothing can be read again, so text stays as the first release read it
            table = self.models.tables(model).of(kinds[0], layers)
            old = {
                key: key_of(*row[0].context, row[1])
                for key, row in zip(keys, rows, strict=True)
                if isinstance(row[1], str)
            }
            lacking, lost = set(table.missing(old)), set(table.missing(old.values()))
            keys = [old[key] if key in lacking and old[key] not in lost else key for key in keys]
        given = {
            key: (answer if isinstance(answer, str) else answer.tolist(), others)
            for key, (_, answer, others) in zip(keys, rows, strict=True)
        }
        requests = {key: row[0] for key, row in zip(keys, rows, strict=True)}
        job = Read(stage=stage, requests=requests, model=model, layers=tuple(layers), answers=given, kinds=tuple(kinds))
        self._fill(job)
        return self._rows(job, keys)

    def fitted(self, name: str, inputs: object, fit: Callable[[], Row]) -> Row:
        """What `fit` gives, a dict of arrays, stored under `inputs`: plain JSON for all that it is fitted to."""
        return stored_fit(self.store, self.models.tables().of("fits"), name, inputs, fit)

    def _fill(self, job: Job, on_ready: OnReady = lambda keys: None) -> None:
        if job.requests:
            if job.table(self.models.tables(job.model)).missing(job.requests):  # the check reads every weight
                self.check(list(job.requests.values()), job.model)
            self.engine.fill(job, on_ready)

    def _rows(self, job: Job, keys: list[str]) -> list[Row]:
        table = job.table(self.models.tables(job.model))
        rows = [table[key] for key in keys]
        for note in {note for row in rows for note in row.get("notes", ())}:
            self.note(f"{job.stage}: {note}")
        return rows
