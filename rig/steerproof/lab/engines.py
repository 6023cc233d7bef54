"""What fills the store where it lacks rows: the model, shared with other processes, or with --steer-stored nothing."""

import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

from steerproof.engine.rows import Request
from steerproof.errors import NotStored, SteerproofError, stopping
from steerproof.lab.events import Counted, Emit, Progress
from steerproof.lab.jobs import Job, ShardProgress, unpack_job
from steerproof.lab.models import Models
from steerproof.store import POLL_SECONDS, Row, Store, Table, key_of

OnReady = Callable[[list[str]], None]
CALLS_A_SHARD = 64


class Engine(Protocol):
    def fill(self, job: Job, on_ready: OnReady) -> None:
        """Return once the job's table holds its rows. `on_ready` hears of keys as they arrive."""

    def call(self, stage: str, table: Table, keys: list[str], function: Callable[[str], Row], like: Row) -> None:
        """The same for rows that a user's `function` makes from their keys. `like` is an example of one."""

    def will_ask(self, requests: Sequence[Request], max_new_tokens: int) -> None:
        """Prompts of later stages, so that one too long for the model is found before the next long work."""


class StoredEngine:
    def __init__(self, models: Models) -> None:
        self._models = models

    def fill(self, job: Job, on_ready: OnReady) -> None:
        _require(job.table(self._models.tables(job.model)), list(job.requests), f"{job.noun} of {job.stage}")

    def call(self, stage: str, table: Table, keys: list[str], function: Callable[[str], Row], like: Row) -> None:
        _require(table, keys, f"scores of {stage}")

    def will_ask(self, requests: Sequence[Request], max_new_tokens: int) -> None:
        pass


class SharedEngine:
    """File locks are the only scheduler. With a `run_id`, jobs are posted in the store for that run's idle workers."""

    def __init__(self, store: Store, models: Models, emit: Emit, run_id: str | None) -> None:
        self._store = store
        self._models = models
        self._emit = emit
        self._posted = store.table("posted", run_id) if run_id else None
        self._tried: set[str] = set()
        self._unchecked: list[tuple[Sequence[Request], int]] = []

    def will_ask(self, requests: Sequence[Request], max_new_tokens: int) -> None:
        self._unchecked.append((requests, max_new_tokens))

    def fill(self, job: Job, on_ready: OnReady) -> None:
        table = job.table(self._models.tables(job.model))
        if not (pending := table.missing(job.requests)):
            return
        if self._posted and all(request.portable for request in job.requests.values()):
            key = key_of(table.folder.name, job.noun, *job.requests)
            self._tried.add(key)
            self._posted.put({key: job.pack()})

        def announce() -> None:
            nonlocal pending
            before, pending = pending, table.missing(pending)
            if ready := set(before) - set(pending):
                on_ready([key for key in before if key in ready])

        shards = self._shards(job)
        while pending:
            self._work(job, shards, announce)
            announce()
            if pending and not self.help():
                time.sleep(POLL_SECONDS)

    def call(self, stage: str, table: Table, keys: list[str], function: Callable[[str], Row], like: Row) -> None:
        total = len(table.missing(keys))

        def compute(missing: list[str]) -> None:
            began = time.monotonic()
            for key in missing:  # one at a time, since each may have been paid for
                table.append(key, function(key))
            self._emit(Progress(f"{stage}: scores", total, len(missing), time.monotonic() - began))

        if total:
            shards = [keys[start : start + CALLS_A_SHARD] for start in range(0, len(keys), CALLS_A_SHARD)]
            self._store.share(table, shards, compute)

    def help(self) -> bool:
        """Take the free shards of one job that another worker has posted. False if there was no new job."""
        for key, row in self._posted.rows().items() if self._posted else ():
            if key not in self._tried:
                self._tried.add(key)
                job = unpack_job(row)
                if job.table(self._models.tables(job.model)).missing(job.requests):
                    self._models.load(job.model)
                    with suppress(SteerproofError):  # the claim that needs the shard takes it up, and meets this itself
                        self._work(job, self._shards(job), lambda: None)
                return True
        return False

    def _shards(self, job: Job) -> list[list[str]]:
        model = self._models.load(job.model)
        with stopping():
            while self._unchecked and job.model is None:
                model.check(*self._unchecked.pop())
        return job.shards(model, self._models.tables(job.model))

    def _work(self, job: Job, shards: list[list[str]], on_stored: Callable[[], None]) -> None:
        tables = self._models.tables(job.model)
        table, title = job.table(tables), f"{job.stage}: {job.noun}"

        def compute(keys: list[str]) -> None:
            total, last = len(table.missing(job.requests)), time.monotonic()

            def advance(done: float) -> None:
                nonlocal last
                before, last = last, time.monotonic()
                self._emit(Progress(title, total, done, last - before))

            advance(0)
            model, progress = self._models.load(job.model), ShardProgress(advance, on_stored)
            usual, model.on_note = model.on_note, progress.notes.append
            try:
                self._emit(Counted(job.compute(model, tables, keys, progress)))
            finally:
                model.on_note = usual
            on_stored()

        self._store.share(table, shards, compute, wait=False)


def clear_posted(store: Store, run_id: str) -> None:
    shutil.rmtree(store.table("posted", run_id).folder, ignore_errors=True)


def _require(table: Table, keys: list[str], what: str) -> None:
    if missing := table.missing(keys):
        raise NotStored(
            f"The store lacks {len(missing):,} of the {len(keys):,} {what}. "
            "Run once without --steer-stored, with the same profile and settings."
        )
