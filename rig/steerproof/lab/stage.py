"""A stage: cells and questions that are computed at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from steerproof.engine.rows import Request
from steerproof.formats import Question
from steerproof.judges.base import Criterion
from steerproof.lab.answers import StoredAnswer
from steerproof.lab.coherence import UNFINISHED, Coherence, Finding
from steerproof.store import Row

if TYPE_CHECKING:
    from steerproof.lab.cells import Cell, CellRunner
    from steerproof.lab.lab import Lab


@dataclass(frozen=True)
class Stage:
    """What a measure can ask for about them."""

    runner: "CellRunner"
    name: str
    cells: Sequence["Cell"]
    questions: Sequence[Question]
    coherence: Coherence
    remark: Callable[["Cell", str], None]  # something that whoever reads this cell's result should know
    # For a batch of so many rows: the cells and questions to generate, among which are the stage's own.
    ahead: Callable[[int], tuple[Sequence["Cell"], Sequence[Question]]]

    @property
    def lab(self) -> "Lab":
        return self.runner.lab

    def request(self, cell: "Cell", question: Question) -> Request:
        return self.runner.request(cell, question)

    def answers(self, criterion: Criterion | None) -> list[StoredAnswer]:
        """Cell by cell, question by question. A judge begins on each shard while the next is generated."""
        runner, lab = self.runner, self.lab

        def start_judging(answers: list[StoredAnswer]) -> None:
            if runner.coherence:
                self.coherence.start(answers)
            if criterion:
                lab.judging.start(criterion, [answer.item for answer in answers])

        def generate(model: str | None, cells: list["Cell"]) -> list[StoredAnswer]:
            def requests(cells: Sequence["Cell"], questions: Sequence[Question]) -> list[Request]:
                return [each for cell in cells if cell.model == model for each in runner.requests(cell, questions)]

            return lab.generate(
                self.name,
                requests(cells, self.questions),
                runner.sampling,
                runner.capture,
                start_judging,
                model,
                unsteered_too=lambda: runner.coherence and not self.coherence.is_judged,
                ahead=lambda rows: requests(*self.ahead(rows)),
            )

        return self._by_model(generate)

    def unsteered(self) -> list[StoredAnswer]:
        """Under the first cell's system prompt."""
        requests = self.runner.requests(replace(self.cells[0], steer=None), self.questions)
        return self.lab.generate(self.name, requests, self.runner.sampling)

    def findings(self, answers: Sequence[StoredAnswer]) -> Sequence[Finding | None]:
        if self.runner.coherence:
            return self.coherence.assess(self.name, answers, choosing=self.runner.choosing)
        return [Finding(False, UNFINISHED) if answer.finish == "thinking" else None for answer in answers]

    def read(self, kind: str, texts: Callable[[Question], Sequence[str]]) -> list[Row]:
        """A reading of each of a question's texts, which are one another's rivals: cell by cell, then by question."""

        def read(model: str | None, cells: list["Cell"]) -> list[Row]:
            rows = [
                (request, text, [rival for rival in texts(question) if rival != text])
                for cell in cells
                for question in self.questions
                for request in [replace(self.request(cell, question), thinking=False)]
                for text in texts(question)
            ]
            return self.lab.read(
                self.name, [row[:2] for row in rows], [kind], rivals=[row[2] for row in rows], model=model
            )

        return self._by_model(read)

    def _by_model(self, compute: Callable[[str | None, list["Cell"]], list[Any]]) -> list[Any]:
        """The model under study goes last, since it is the one that is needed next."""
        by_cell: dict[str, list[Any]] = {}
        for model in sorted({cell.model for cell in self.cells}, key=lambda model: (model is None, model)):
            cells = [cell for cell in self.cells if cell.model == model]
            rows = compute(model, cells)
            size = len(rows) // len(cells)
            by_cell |= {cell.name: rows[index * size : (index + 1) * size] for index, cell in enumerate(cells)}
        return [row for cell in self.cells for row in by_cell[cell.name]]
