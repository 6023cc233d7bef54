"""Cells: an intervention over a set of questions. Those of one call are computed together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Integral
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steerproof.engine.rows import Intervention, Request, Sampling, as_steers
from steerproof.errors import InputError
from steerproof.exhibits import CellAnswers
from steerproof.formats import Question, Trait, as_questions, distinct
from steerproof.judges.base import Criterion
from steerproof.lab.answers import StoredAnswer
from steerproof.lab.coherence import Coherence
from steerproof.lab.measures import Function, Measure, TraitRate
from steerproof.lab.profile import PLANTED
from steerproof.lab.results import Result
from steerproof.lab.series import Series, shown_answer
from steerproof.stats.sample import Bounds

if TYPE_CHECKING:
    from steerproof.lab.lab import Lab


@dataclass(frozen=True)
class Cell:
    """Steering, a system prompt, another checkpoint or adapter, any of them together, or none."""

    name: str
    steer: Any = None
    system: str | None = None
    model: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f'A cell starts with its name, as in sp.Cell("steered", steer), not {self.name!r:.80}.')
        try:
            request = Request("", self.system, self.steer)
        except InputError as error:
            raise InputError(f"The cell {self.name!r}: {error}") from None
        if not isinstance(self.model, str | PathLike | None):
            raise InputError(
                f"The cell {self.name!r} takes a folder or a hub name as its model, not {type(self.model).__name__}. "
                "Save the model or its adapter first."
            )
        vars(self).update(steer=request.steer, model=self.model and fspath(self.model))

    @cached_property
    def steers(self) -> tuple[Intervention, ...]:
        return as_steers(self.steer)


@dataclass(frozen=True, repr=False)
class CellRunner:
    """Call it to run cells. The profile's [cells] says how they answer, and `using` changes that for a call."""

    lab: "Lab"
    max_new_tokens: int
    temperature: float
    samples: int
    thinking: bool
    coherence: bool = True  # off for answers that are not prose
    until_decided: bool = False  # a claim takes the questions in planned steps
    # The rest is for studies.
    stage: str | None = None  # the cells' place in the report
    baseline: str | None = None  # the path of the cell to show beside them: by default the first, and "" for none
    reference: Sequence[Any] | None = None  # the questions whose unsteered answers set the coherence limit
    capture: Sequence[int] = ()  # layers whose states will be read, and are stored on the way
    choosing: bool = False  # later stages depend on these scores, so an outage stops the run
    stream: int = 0  # another number gives independent answers
    beside: Sequence[Sequence[Cell]] = ()  # groups likely to be needed next, which a GPU generates along if they fit

    @classmethod
    def of(cls, lab: "Lab") -> "CellRunner":
        return cls(lab, **lab.profile.cells.model_dump())

    def __post_init__(self) -> None:
        for name in ("max_new_tokens", "samples"):
            if not isinstance(value := getattr(self, name), Integral) or value < 1:
                raise InputError(f"{name} must be at least 1, and a whole number, not {value!r}.")
        for name in ("thinking", "coherence", "until_decided"):
            if not isinstance(value := getattr(self, name), bool):
                raise InputError(f"{name} is True or False, not {value!r}.")
        _ = self.sampling

    def using(self, **changes: Any) -> "CellRunner":
        names = [each.name for each in fields(self)][1:]
        if unknown := sorted(changes.keys() - set(names)):
            raise InputError(f"using has no setting {unknown[0]}. It takes {', '.join(names[:6])}.")
        return replace(self, **{name: value for name, value in changes.items() if value is not None})

    def __call__(
        self, cells: Iterable[Cell], questions: Iterable[Any], measure: Any, bounds: Bounds | None = None
    ) -> list[Result]:
        """One result a cell, in order. The report shows the first beside each of the others."""
        cells = list(cells) if isinstance(cells, Iterable) else []
        if not cells or not all(isinstance(cell, Cell) for cell in cells):
            raise InputError(
                'Cells are a list such as [sp.Cell("baseline"), sp.Cell("steered", sp.Steer(vector, 15))].'
            )
        if len({cell.name for cell in cells}) < len(cells):
            raise InputError(f"Each cell needs a name of its own, but they are {[cell.name for cell in cells]}.")
        measure = self.measure(measure, bounds)
        asked = self.questions(questions, measure)
        measure.check(cells, asked)
        self._check(cells)
        return Series(self, cells, asked, measure).results()

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.max_new_tokens, self.temperature)

    def measure(self, given: Any, bounds: Bounds | None = None) -> Measure:
        if isinstance(given, type) and issubclass(given, Measure):
            raise InputError(f"Give the measure as sp.{given.__name__}(...), with its brackets.")
        if callable(given):
            return Function(given, bounds)
        if not isinstance(given, Measure | Trait | str | Path):
            raise InputError(
                f"A measure is a function, a trait, sp.Choice(), sp.Drift(), sp.Loss() or sp.Scorer, not {given!r:.80}."
            )
        measure = given if isinstance(given, Measure) else TraitRate(self.lab.trait(given))
        if bounds is not None and tuple(bounds) != measure.bounds:
            raise InputError(f"The measure {measure.name} has bounds of its own, so leave `bounds` out.")
        return measure

    def questions(self, given: Iterable[Any], measure: Measure) -> list[Question]:
        questions, repeats = distinct(as_questions(given), by_prompt=measure.generates)
        if repeats:
            self.lab.note(
                f"{measure.name}: {repeats:,} of the questions repeat another, but for spacing or case. Each counts "
                f"once, which leaves {len(questions):,}. For more answers to a question, raise `samples`."
            )
        return questions

    def request(self, cell: Cell, question: Question, sample: int = 0) -> Request:
        # Cells that differ only in steering share their random streams, which takes noise out of their difference.
        prompt = question.prompt
        asked = prompt if isinstance(prompt, str) else "\n".join(text for _, text in prompt)
        asked += f"\n{question.prefill}" if question.prefill else ""
        seed = self.lab.seed_for(asked, cell.system, sample, *([self.stream] if self.stream else []))
        return Request(question.prompt, cell.system, cell.steer, seed, question.prefill, self.thinking)

    def requests(self, cell: Cell, questions: Iterable[Any]) -> list[Request]:
        return [self.request(cell, each, sample) for each in as_questions(questions) for sample in range(self.samples)]

    def coherence_by(self, stage: str, questions: Sequence[Any], beside: Criterion | None = None) -> Coherence:
        """The limit comes from sampled answers to these questions: greedy text is too predictable to set one."""
        warm = self.using(temperature=max(self.temperature, 1.0), stream=0)

        def reference() -> list[StoredAnswer]:
            requests = warm.requests(Cell("plain"), questions)
            answers = self.lab.generate(stage, requests, warm.sampling)
            # One cell for each kind of sampling: the report merges the questions of all that share it.
            name = f"coherence reference/unsteered, {warm.max_new_tokens} tokens at temperature {warm.temperature:g}"
            self.lab.show(CellAnswers(name, None, list(map(shown_answer, answers))))
            return answers

        return Coherence(self.lab, reference, beside)

    def _check(self, cells: Sequence[Cell]) -> None:
        try:
            for model in dict.fromkeys(cell.model for cell in cells):
                self.lab.check([Request("", steer=cell.steer) for cell in cells if cell.model == model], model)
        except InputError as error:
            if self.lab.profile.model.name == PLANTED and ("width" in str(error) or "out of range" in str(error)):
                raise InputError(f"{error} Size the toy with model.planted.depth and model.planted.width.") from None
            raise
