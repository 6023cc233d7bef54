"""Planned looks: which of a claim's questions it has been shown so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise

from steerproof.stats import Look, plan_looks
from steerproof.store import Store, key_of
from steerproof.text import folded

Step = tuple[int, ...]  # the questions that one look adds, by their indices


@dataclass
class Evaluation:
    """One run through a claim's body. The plugin makes one for each look and each fit, and reads what it used."""

    claim: str = ""  # empty outside a claim
    look: int | None = None  # counted from 0; None takes all the questions at once
    fit: int = 0  # which replicate
    records: bool = False  # smoke runs and plans leave no record
    has_more_looks: bool = False
    used_fit: bool = False
    used_model: bool = False  # directly, past the store
    schedules: list["Schedule"] = field(default_factory=list)
    seen: dict[str, None] = field(default_factory=dict)  # the paths of the cells whose results it read


@dataclass(frozen=True)
class Schedule:
    order: list[int]  # indices into the questions
    looks: list[Look]

    @cached_property
    def steps(self) -> list[Step]:
        ends = [0, *(look.questions for look in self.looks)]
        return [tuple(self.order[start:end]) for start, end in pairwise(ends)]

    def take(self, evaluation: Evaluation) -> tuple[int, Look]:
        """How many steps have been taken so far, and the present look."""
        taken = self.looks if evaluation.look is None else self.looks[: evaluation.look + 1]
        if self not in evaluation.schedules:
            evaluation.schedules.append(self)
        evaluation.has_more_looks |= len(taken) < len(self.looks)
        return len(taken), taken[-1]


class Schedules:
    """A claim's questions come in a seeded order. Those added since it last ran come after those that it had then.

    The store remembers each addition, since a new order for the old questions would be a new chance to pass.
    """

    def __init__(self, store: Store, seed: int, run_id: str) -> None:
        self._run_id = run_id
        self._store = store
        self._seed = seed

    def of(self, evaluation: Evaluation, questions: Sequence[str], *, at_once: bool = False) -> Schedule:
        ranks = {key_of(self._seed, folded(question))[:16]: index for index, question in enumerate(questions)}
        table = self._store.table("looks", self._seed, evaluation.claim)
        rows = sorted(table.rows().values(), key=lambda row: row["number"])
        if new := sorted(ranks.keys() - {rank for row in rows for rank in row["questions"]}):
            rows.append({"number": len(rows), "run": self._run_id, "questions": new})
            if evaluation.records:
                table.put({key_of(new): rows[-1]})
        additions: dict[str, list[str]] = {}
        for row in rows:  # all that one run brings is one addition, in however many calls
            additions.setdefault(row["run"], []).extend(row["questions"])
        kept = [[ranks.pop(rank) for rank in sorted(added) if rank in ranks] for added in additions.values()]
        totals = list(accumulate(len(added) for added in kept if added))
        return Schedule([index for added in kept for index in added], plan_looks(totals, at_once=at_once))
