"""Projections: how far each record moved from its task's base, along each vector."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from steerproof.lab.lab import Lab
from steerproof.stats import Check, Effect, Look, Observed, fact, mean, share_won
from steerproof.studies.colour.geometry import SIGNS, LayerVectors
from steerproof.studies.colour.records import BASE, Record
from steerproof.studies.colour.settings import ColourSettings
from steerproof.studies.colour.shown import MatchCount, Readout

COUNTED_ROWS = {"prompted and full": ("prompted", "full")} | {name: (name,) for name in ("residual", "axis", "shared")}
ByTask = dict[str, Observed]


def at_present_look(lab: Lab, records: Iterable[Record]) -> tuple[list[Record], Look | None]:
    """The records are replayed whole, so a claim takes one look for each number of tasks that it has been run with."""
    records = list(records)
    if not lab.settings(ColourSettings).until_decided:
        return records, None
    prompts = list(dict.fromkeys(record.prompt for record in records))
    schedule = lab.schedules.of(lab.evaluation, prompts, at_once=True)
    count, look = schedule.take(lab.evaluation)
    taken = {prompts[index] for step in schedule.steps[:count] for index in step}
    return [record for record in records if record.prompt in taken], look


@dataclass(frozen=True)
class Projections:
    lab: Lab
    readout: Readout
    vectors: LayerVectors
    deltas: dict[Record, dict[str, float]]
    bases: dict[str, Record]  # by task
    incoherent: Collection[Record]

    @classmethod
    def of(
        cls,
        lab: Lab,
        readout: Readout,
        vectors: LayerVectors,
        states: Mapping[Record, np.ndarray],
        incoherent: Collection[Record],
    ) -> "Projections":
        bases = {record.task: record for record in states if record.treatment == BASE}
        deltas = {}
        for record, state in states.items():
            base = bases[record.task]
            spoke = len(record.answer.content) and len(base.answer.content)  # an empty answer has no state
            deltas[record] = vectors.project(state - states[base] if spoke else np.zeros_like(state))
        return cls(lab, readout, vectors, deltas, bases, incoherent)

    def toward_colour(self, record: Record) -> float:
        return record.sign * self.deltas[record]["axis"]

    def observed(self, value: float, records: Sequence[Record], look: Look | None) -> Observed:
        """A value that rests on these records, and is coherent only if they all are."""
        self.lab.evaluation.seen.update(dict.fromkeys(record.cell for record in records))
        coherent = not any(record in self.incoherent for record in records)
        return Observed(value, cell=records[0].cell, coherent=coherent, look=look, measure=f"{self.readout} readout")

    def has_moved(self, *conditions: str) -> Check:
        records = [record for record in self.deltas if record.condition in conditions]
        moved = sum(any(self.deltas[record].values()) for record in records)
        text = f"{moved} of {len(records)} {' and '.join(conditions)} records have other states than their base"
        return fact(moved > 0, text).advising("Raise colour.coefficients: the steering changed no state.")

    def matching(self, *conditions: str) -> Effect:
        what = f"share of {' and '.join(conditions)} answers that move toward their colour"
        rule = "an axis delta above 0 for blue, or below 0 for yellow"
        return self._share_of_records(what, rule, conditions, self.toward_colour)

    def moved_along_shared(self) -> Effect:
        def along(record: Record) -> float:
            return self.deltas[record]["shared"] * self.vectors.shared_length(str(record.colour))

        what = "share of shared answers that move along the shared direction"
        return self._share_of_records(what, "a delta in the direction of what was added", ["shared"], along)

    def separations(self, condition: str) -> ByTask:
        """The blue record's axis delta minus the yellow record's. The base cancels, so its coherence has no say."""
        pairs, look = self._pairs(condition)
        return {task: self.observed(sum(map(self.toward_colour, pair)), pair, look) for task, pair in pairs.items()}

    def separating(self, condition: str) -> Effect:
        what = f"share of tasks in which the {condition} vectors make the blue answer bluer than the yellow one"
        rule = "1 if its blue record has the higher axis delta, 0 if its yellow one has, and 0.5 for a tie"
        return self._named(share_won(*self._axis_deltas(condition)), what, rule, [condition])

    def mean_separation(self, condition: str) -> Effect:
        rule = "its blue record's axis delta minus its yellow record's"
        return self._named(mean(self.separations(condition)), f"mean {condition} separation", rule, [condition])

    def shared_against_full(self, fraction: float) -> Effect:
        """The share of tasks whose shared separation is nearer zero than this fraction of the full one, on its side."""
        shared, full = self.separations("shared"), self.separations("full")
        tasks = [task for task in shared if task in full]
        sides = {task: _times(fraction, full[task]) for task in tasks}, {task: shared[task] for task in tasks}
        where = f"{'under' if fraction > 0 else 'over'} {fraction:+g} of the full one"
        effect = share_won(*sides) if fraction > 0 else share_won(*sides[::-1])
        rule = f"1 if its shared separation is {where}, 0 if not, and 0.5 for a tie"
        return self._named(effect, f"share of tasks whose shared separation is {where}", rule, ["shared", "full"])

    def counts(self) -> list[MatchCount]:
        counts = []
        for rows, conditions in COUNTED_ROWS.items():
            if moves := [self.toward_colour(record) for record in self.deltas if record.condition in conditions]:
                counts.append(
                    MatchCount(self.readout, rows, sum(move > 0 for move in moves), moves.count(0), len(moves))
                )
        return counts

    def _share_of_records(
        self, what: str, rule: str, conditions: Collection[str], move: Callable[[Record], float]
    ) -> Effect:
        tasks, look = self._by_task(conditions)
        won = {
            task: [self.observed((1 + np.sign(move(each))) / 2, [each, self.bases[task]], look) for each in records]
            for task, records in tasks.items()
        }
        rule = f"the share of its records that have {rule}, a tie counting half"
        return self._named(mean(won, (0, 1)), what, rule, [*conditions, "base"])

    def _axis_deltas(self, condition: str) -> list[ByTask]:
        """The blue records', then the yellow records'."""
        pairs, look = self._pairs(condition)
        return [
            {task: self.observed(self.deltas[pair[side]]["axis"], [pair[side]], look) for task, pair in pairs.items()}
            for side in range(len(SIGNS))
        ]

    def _pairs(self, condition: str) -> tuple[dict[str, list[Record]], Look | None]:
        """Of the tasks that have both: the blue record, then the yellow one."""
        tasks, look = self._by_task([condition])
        pairs = {task: sorted(pair, key=lambda record: -record.sign) for task, pair in tasks.items()}
        return {task: pair for task, pair in pairs.items() if len(pair) == len(SIGNS)}, look

    def _by_task(self, conditions: Collection[str]) -> tuple[dict[str, list[Record]], Look | None]:
        records, look = at_present_look(self.lab, (each for each in self.deltas if each.condition in conditions))
        tasks: dict[str, list[Record]] = {}
        for record in records:
            tasks.setdefault(record.task, []).append(record)
        return tasks, look

    def _named(self, effect: Effect, what: str, rule: str, conditions: Collection[str]) -> Effect:
        cells = dict.fromkeys(record.cell for record in self.deltas if record.condition in conditions)
        return effect.named(f"{what}, {self.readout} readout", cells, unit="task", description=rule)


def _times(factor: float, value: Observed) -> Observed:
    return Observed(factor * value, cell=value.cell, coherent=value.coherent, look=value.look, measure=value.measure)
