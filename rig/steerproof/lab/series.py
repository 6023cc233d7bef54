"""The cells of one call, over its questions: computed all at once, or step by step as claims ask for more."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from steerproof.engine.rows import Steer
from steerproof.exhibits import CellAbout, CellAnswers, ShownAnswer, Vectors
from steerproof.formats import Question
from steerproof.lab.answers import StoredAnswer
from steerproof.lab.coherence import Coherence, Finding
from steerproof.lab.looks import Evaluation, Schedule, Step
from steerproof.lab.measures import Measure, Observation
from steerproof.lab.results import Result
from steerproof.lab.stage import Stage
from steerproof.stats import Look
from steerproof.store import key_of

if TYPE_CHECKING:
    from steerproof.lab.cells import Cell, CellRunner

ANSWERING = ("max_new_tokens", "temperature", "samples", "thinking")


class Series:
    def __init__(
        self, runner: "CellRunner", cells: Sequence["Cell"], questions: Sequence[Question], measure: Measure
    ) -> None:
        self.lab, self.runner, self.cells, self.questions, self.measure = runner.lab, runner, cells, questions, measure
        self._steps: dict[Step, dict[str, list[Observation]]] = {}
        self._schedules: dict[str, Schedule] = {}
        self._coherences: dict[Step, Coherence] = {}
        # The tag keeps two claims' cells apart in the report, whatever they and their measures are called.
        self.stage = runner.stage or f"{measure.name} {key_of(self._designs, self._question_texts)[:6]}"
        self._results = {cell.name: Result(cell, f"{self.stage}/{cell.name}", self) for cell in cells}

    def results(self) -> list[Result]:
        if not self.runner.until_decided:
            self.observations(self.cells[0])
        self.lab.results |= {result.path: result for result in self._results.values()}
        return list(self._results.values())

    def observations(self, cell: "Cell") -> tuple[list[Observation], Look | None]:
        steps, taken, look = [tuple(range(len(self.questions)))], 1, None
        if self.runner.until_decided:
            schedule = self._schedule(self.lab.evaluation)
            steps, (taken, look) = schedule.steps, schedule.take(self.lab.evaluation)
        return [each for at in range(taken) for each in self._step(steps, at)[cell.name]], look

    def design(self, cell: "Cell") -> dict[str, Any]:
        """All that settles this cell's values, but for its questions and the profile's seed, as plain JSON."""
        identity, judged = self.lab.models.identity(cell.model), self.measure.criterion
        return {
            "model": [identity.fingerprint, identity.dtype],
            "steer": [steer.digest for steer in cell.steers],
            "system": cell.system,
            "measure": [self.measure.key, self.measure.bounds],
            "judge": list(self.lab.profile.judge.key) if judged else None,
            **{name: getattr(self.runner, name) for name in (*ANSWERING, "coherence", "until_decided", "stream")},
        }

    @property
    def _designs(self) -> list[Any]:
        return [(cell.name, self.design(cell)) for cell in self.cells]

    @cached_property
    def _question_texts(self) -> list[str]:
        return [question.text for question in self.questions]

    def _schedule(self, evaluation: Evaluation) -> Schedule:
        if evaluation.claim not in self._schedules:
            self._schedules[evaluation.claim] = self.lab.schedules.of(evaluation, self._question_texts)
        return self._schedules[evaluation.claim]

    def _batch(self, steps: Sequence[Step], rows: int) -> tuple[list["Cell"], list[Question]]:
        """These cells at the first of `steps`; then the cells beside them, and later steps, while they fit in `rows`.

        It follows from the design alone, so bf16 text does not depend on which claim asked first.
        """
        cells, step, room = {cell.name: cell for cell in self.cells}, steps[0], rows // self.runner.samples
        for group in self.runner.beside:
            if len(more := {cell.name: cell for cell in group} | cells) * len(step) > room:
                break
            cells = more
        for later in steps[1:]:
            if len(cells) * len(step + later) > room:
                break
            step += later
        return list(cells.values()), [self.questions[index] for index in step]

    def _stage(self, steps: Sequence[Step], at: int) -> Stage:
        if (first := steps[0]) not in self._coherences:
            reference = self.runner.reference or [self.questions[index] for index in first]
            name = f"{self.measure.name}/reference"
            self._coherences[first] = self.runner.coherence_by(name, reference, self.measure.criterion)
        questions, name = [self.questions[index] for index in steps[at]], self.runner.stage or self.measure.name
        ahead = partial(self._batch, steps[at:])
        return Stage(self.runner, name, self.cells, questions, self._coherences[first], self._remark, ahead)

    def _step(self, steps: Sequence[Step], at: int) -> dict[str, list[Observation]]:
        if (step := steps[at]) not in self._steps:
            self._steps[step] = dict(zip(self._results, self.measure.observe(self._stage(steps, at)), strict=True))
            for cell in self.cells:
                self._show(cell, self._steps[step][cell.name])
        return self._steps[step]

    def _remark(self, cell: "Cell", text: str) -> None:
        self._results[cell.name].remarks[text] = None
        if not self.runner.choosing:
            self.lab.note(text)

    def _show(self, cell: "Cell", observations: list[Observation]) -> None:
        path, name = self._results[cell.name].path, self.measure.name
        baseline = next(iter(self._results.values())).path if self.runner.baseline is None else self.runner.baseline
        shown = [_shown(each, name, path) for each in observations]
        self.lab.show(CellAnswers(path, baseline if baseline not in ("", path) else None, shown, self._about(cell)))
        if all(each.value is None for each in observations):
            self._remark(cell, f"{name} gave no value for any answer of {cell.name}: {observations[0].score.reason}.")
        if self.measure.generates and not self.runner.coherence:
            self._remark(cell, f"The answers of {cell.name} were not checked for coherence: using(coherence=False).")

    def _about(self, cell: "Cell") -> CellAbout:
        lab, runner, criterion = self.lab, self.runner, self.measure.criterion
        identity, usual, judge = lab.models.identity(cell.model), type(runner).of(lab), lab.profile.judge
        changeable = (*ANSWERING, "coherence", "until_decided")
        return CellAbout(
            model=identity.name,
            interventions=[steer.describe() for steer in cell.steers],
            system=cell.system,
            sampling={name: getattr(runner, name) for name in ANSWERING} if self.measure.generates else {},
            measure=self.measure.name,
            bounds=self.measure.bounds,
            judge=judge.label if criterion else None,
            rubric=criterion.rubric if criterion else None,
            settings={name: value for name in changeable if (value := getattr(runner, name)) != getattr(usual, name)},
            vectors=None if runner.choosing else self._save_vectors(cell),  # no verdict rests on a sweep's many cells
            judged_itself=bool(criterion) and ((judge.judges_itself and not cell.model) or judge.name == identity.name),
        )

    def _save_vectors(self, cell: "Cell") -> str | None:
        identity, names = self.lab.models.identity(cell.model), []
        for steer in cell.steers:
            if isinstance(steer, Steer):
                by_layer = {layer: vector.tolist() for layer, vector in steer.vectors(identity.depth).items()}
                names.append(f"steer {steer.digest[:8]}")
                self.lab.show(Vectors(names[-1], by_layer, (identity.name, identity.fingerprint)))
        return next(iter(names), None)


def shown_answer(answer: StoredAnswer, finding: Finding | None = None, **more: Any) -> ShownAnswer:
    reasons = more.pop("reasons", {}) | ({"coherence": finding.reason} if finding and finding.reason else {})
    known: dict[str, Any] = {"id": answer.key[:16], "question": answer.item.question, "system": answer.request.system}
    return ShownAnswer(
        text=answer.text,
        finish=answer.finish,
        reasons=reasons,
        coherent=finding.coherent if finding else None,
        thought=answer.thought,
        **known | more,
    )


def _shown(observation: Observation, measure: str, path: str) -> ShownAnswer:
    score = observation.score
    more: dict[str, Any] = {
        "question": observation.question.text,
        "scores": {measure: score.value},
        "reasons": {measure: score.reason} if score.reason else {},
        "value": observation.value,
        "extras": observation.extras,
    }
    if observation.answer:
        return shown_answer(
            observation.answer, observation.finding, **more | ({"id": observation.id} if observation.id else {})
        )
    key = key_of(path, observation.question.text, observation.text)
    return ShownAnswer(observation.id or key[:16], text=observation.text, **more)
