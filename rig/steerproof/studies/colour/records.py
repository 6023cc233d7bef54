"""Records: a task's greedy answer under each condition, made here or read from a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import cast

import numpy as np

from steerproof.engine.rows import Position, Request, Sampling, Steer
from steerproof.lab.answers import StoredAnswer
from steerproof.lab.lab import Lab
from steerproof.store import key_of
from steerproof.studies.colour.geometry import SIGNS, STEERED, LayerVectors
from steerproof.studies.colour.palette import Palette
from steerproof.studies.colour.readers import SavedRecord
from steerproof.studies.colour.settings import ColourSettings

Treatment = tuple[str, str | None]  # a condition and its colour
BASE: Treatment = ("base", None)
STEERED_TREATMENTS: list[Treatment] = [(condition, colour) for condition in STEERED for colour in SIGNS]
TREATMENTS: list[Treatment] = [BASE, *(("prompted", colour) for colour in SIGNS), *STEERED_TREATMENTS]


@dataclass(frozen=True, eq=False)
class Record:
    stage: str
    task: str
    condition: str
    colour: str | None
    coefficient: float
    max_new_tokens: int
    answer: StoredAnswer

    @cached_property
    def id(self) -> str:
        """It depends on the text, so that a score given to an old answer never lands on a new one."""
        return "r" + key_of(self.task, self.prompt, self.condition, self.colour, self.answer.text)[:12]

    @property
    def prompt(self) -> str:
        return str(self.answer.request.prompt)

    @property
    def cell_name(self) -> str:
        return " ".join(filter(None, self.treatment))

    @property
    def cell(self) -> str:
        """Its cell's path."""
        return f"{self.stage}/{self.cell_name}"

    @property
    def treatment(self) -> Treatment:
        return self.condition, self.colour

    @property
    def sign(self) -> int:
        return SIGNS[self.colour] if self.colour else 0


@dataclass(frozen=True)
class RecordMaker:
    lab: Lab
    palette: Palette
    layer: int
    vectors: LayerVectors

    def make(
        self,
        stage: str,
        prompts: Sequence[str],
        treatments: Sequence[Treatment],
        coefficient: float,
        later: Sequence[str] = (),
        unsteered_too: Callable[[], bool] = lambda: False,
    ) -> list[Record]:
        """A GPU generates the `later` prompts' answers along with these, if they fit."""
        limit = self.lab.settings(ColourSettings).max_new_tokens
        steers = {treatment: self._steer(treatment, coefficient, "answer") for treatment in treatments}

        def requests(prompts: Sequence[str]) -> list[Request]:
            return [
                Request(prompts[index], self._system(treatment, index), steers[treatment], self.lab.profile.seed)
                for index, treatment in product(range(len(prompts)), treatments)
            ]

        answers = self.lab.generate(
            stage,
            requests(prompts),
            Sampling(limit, 0.0),
            unsteered_too=unsteered_too,
            ahead=lambda rows: requests([*prompts, *later][: rows // len(treatments)]),
        )
        rows = product(range(len(prompts)), treatments)
        return [
            Record(stage, f"task {index + 1}", *treatment, coefficient, limit, answer)
            for (index, treatment), answer in zip(rows, answers, strict=True)
        ]

    def adopt(self, stage: str, saved: Sequence[SavedRecord], coefficient: float) -> list[Record]:
        """What a record leaves out is filled in as this study would have set it."""
        tasks = {task: index for index, task in enumerate(dict.fromkeys(record.task for record in saved))}
        records = []
        for each in saved:
            treatment = each.condition, each.colour
            own = coefficient if each.coefficient is None else each.coefficient
            steer = self._steer(treatment, own, cast(Position, each.position or "answer"))
            request = Request(
                each.prompt, each.system or self._system(treatment, tasks[each.task]), steer, self.lab.profile.seed
            )
            limit = each.max_new_tokens or self.lab.settings(ColourSettings).max_new_tokens
            records.append(Record(stage, each.task, *treatment, own, limit, StoredAnswer(request, each.text)))
        return records

    def _system(self, treatment: Treatment, task: int) -> str | None:
        condition, colour = treatment
        if condition != "prompted" or colour is None:
            return None
        prompts = self.palette.colours[colour].prompts
        return prompts[task % len(prompts)]

    def _steer(self, treatment: Treatment, coefficient: float, position: Position) -> Steer | None:
        condition, colour = treatment
        if condition not in STEERED or colour is None:
            return None
        return Steer(np.float32(coefficient) * self.vectors.vector(condition, colour), self.layer, position)
