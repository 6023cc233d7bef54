"""A sweep: choose a layer and dose on some questions, and confirm them on the others, beside a random direction."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from steerproof.engine.rows import Request, Steer
from steerproof.errors import InputError
from steerproof.exhibits import DosePoint, Estimate, Figure, Source, dose_response
from steerproof.formats import Question
from steerproof.lab.cells import Cell, CellRunner
from steerproof.lab.coherence import REFERENCE_QUESTIONS
from steerproof.lab.measures import Measure
from steerproof.lab.results import Result
from steerproof.lab.selection import Swept, strongest
from steerproof.lab.vectors import unit
from steerproof.stats import Effect
from steerproof.stats.sample import Bounds
from steerproof.store import key_of
from steerproof.text import folded

if TYPE_CHECKING:
    from steerproof.lab.lab import Lab

SELECTION_SHARE, FEWEST_QUESTIONS = 0.25, 4
Ladder = TypeVar("Ladder", bound=Hashable)


@dataclass(frozen=True, repr=False)
class Sweep:
    """`steered`, `baseline` and `random` are results on the confirmation questions, which had no part in the choice."""

    layer: int
    dose: float
    steered: Result
    baseline: Result
    random: Result  # a random direction, at the layer and dose that were best for it
    swept: dict[str, list[Swept]]  # for "vector" and for "random", every cell that was tried
    plot: Figure
    selection: Sequence[Question]  # the questions that chose
    _cell: Callable[[str, int, float], Cell]

    @property
    def cell(self) -> Cell:
        return self.steered.cell

    def cell_at(self, dose: float, system: str | None = None) -> Cell:
        """The vector at the kept layer and another dose."""
        return replace(self._cell("vector", self.layer, dose), system=system)

    @property
    def questions(self) -> Sequence[Question]:
        return self.steered.questions

    @property
    def runner(self) -> CellRunner:
        """For further cells that answer, and are held to coherence, as these were."""
        return self.steered.series.runner

    @property
    def effect(self) -> Effect:
        return self.steered.minus(self.baseline)

    @property
    def against_random(self) -> Effect:
        return self.steered.minus(self.random)

    def __repr__(self) -> str:
        return f"<Sweep kept layer {self.layer}, dose {self.dose:g}: {self.effect}>"


def sweep(
    lab: "Lab",
    vectors: Mapping[int, Any],
    doses: Sequence[float],
    questions: Iterable[Any],
    measure: Any,
    *,
    bounds: Bounds | None = None,
    selection: Iterable[Any] | None = None,
    position: Any = "answer",
    lowers: bool | None = None,
    **using: Any,
) -> Sweep:
    """A dose is in units of the layer's median state norm, along each layer's vector.

    It chooses on `selection`, or else on about a quarter of the questions. It keeps the coherent cell that raises the
    measure most, or with `lowers` (the default for negative doses) the one that lowers it most.
    """
    runner = lab.cells.using(**using)
    measure = runner.measure(measure, bounds)
    doses = _checked_doses(doses)
    if not isinstance(vectors, Mapping) or not vectors:
        raise InputError("lab.sweep takes {layer: vector}, as lab.direction gives. For one vector, write {15: vector}.")
    lab.check([Request("", steer=Steer(vector, layer, position)) for layer, vector in vectors.items()])
    for layer, vector in vectors.items():
        if not Steer(vector, layer).vector.any():
            raise InputError(f"The vector of layer {layer} is zero, so it has no direction to sweep.")
    choosing, confirming = _split(runner, questions, selection, measure)
    measure.check([Cell("baseline")], [*choosing, *confirming])
    runner = runner.using(reference=runner.reference or [*choosing, *confirming][:REFERENCE_QUESTIONS])
    layers = sorted(map(int, vectors))
    norms = median_norms(lab, choosing, layers)
    directions = {
        "vector": {layer: unit(Steer(vectors[layer], layer).vector) for layer in layers},
        "random": {layer: random_direction(lab, layer) for layer in layers},
    }

    def cell(name: str, layer: int, dose: float) -> Cell:
        vector = directions[name][layer] * np.float32(dose * norms[layer])
        return Cell(f"{name} (layer {layer}, dose {dose:g})", Steer(vector, layer, position))

    signs = {dose > 0 for dose in doses}
    grid = {
        (name, layer, positive): [dose for dose in doses if (dose > 0) == positive]
        for name in directions
        for layer in layers
        for positive in sorted(signs)
    }
    ladders = {key: [cell(*key[:2], dose) for dose in rungs] for key, rungs in grid.items()}
    digests = [steer.digest for cells in ladders.values() for each in cells for steer in each.steers]
    asked = [question.text for question in [*choosing, *confirming]]
    stage = runner.stage or f"{measure.name} {key_of(digests, asked, measure.key, measure.bounds, lowers, using)[:6]}"
    baseline, climbed = climb(runner.using(stage=f"{stage}/sweep"), ladders, choosing, measure)

    sign = -1 if (signs == {False} if lowers is None else lowers) else 1
    tried: dict[str, dict[Swept, Result]] = {name: {} for name in directions}
    for (name, layer, positive), results in climbed.items():
        for dose, result in zip(grid[name, layer, positive], results, strict=False):
            tried[name][Swept(layer, dose, sure_change(result, baseline, sign), result.coherent_share)] = result
    kept = {name: strongest(cells) for name, cells in tried.items()}
    plot = _plot(stage, tried, kept, baseline)
    lab.show(replace(plot, chapter=runner.stage or ""))
    cells = [Cell("baseline"), *(tried[name][pick].cell for name, pick in kept.items())]
    confirm = runner.using(stage=f"{stage}/confirm")
    plain, steered, random = confirm(cells, confirming, measure)
    swept = {name: list(cells) for name, cells in tried.items()}
    return Sweep(kept["vector"].layer, kept["vector"].dose, steered, plain, random, swept, plot, choosing, cell)


def climb(
    runner: CellRunner, ladders: Mapping[Ladder, Sequence[Cell]], questions: Sequence[Any], measure: Any
) -> tuple[Result, dict[Ladder, list[Result]]]:
    """The baseline's result, and each ladder's from its lowest dose up to its first incoherent one.

    Word salad runs to the token limit, which makes it the dearest text of all, and a higher dose does not cure it.
    """
    runner = runner.using(choosing=True, until_decided=False, baseline=f"{runner.stage}/baseline")
    climbed: dict[Ladder, list[Result]] = {key: [] for key in ladders}
    rungs = [dict(zip(ladders, cells, strict=True)) for cells in zip_longest(*ladders.values())]
    baseline = None
    # Where nothing is generated, nothing is incoherent, and one pass shares the most work.
    groups = [[rung] for rung in rungs] if runner.measure(measure).generates else [rungs]
    for at in range(len(groups)):
        going, *higher = (
            [(key, cell) for rung in group for key, cell in rung.items() if cell and _goes_on(climbed[key])]
            for group in groups[at:]
        )
        if going:
            cells = [*([] if baseline else [Cell("baseline")]), *(cell for _, cell in going)]
            beside = [[cell for _, cell in group] for group in higher]
            results = runner.using(beside=beside)(cells, questions, measure)
            baseline = baseline or results[0]
            for (key, _), result in zip(going, results[-len(going) :], strict=True):
                climbed[key].append(result)
    assert baseline, "a ladder has a rung"
    return baseline, climbed


def sure_change(result: Result, baseline: Result, sign: int = 1) -> float:
    """The mean change in the direction sought, to which an incoherent answer adds nothing. It chooses cells."""
    rows = [row for row in result.minus(baseline).rows if row.value is not None]
    changes = [min(0.0, sign * row.value) if row.incoherent else sign * row.value for row in rows if row.value]
    return math.fsum(changes) / max(1, len(rows))


def median_norms(lab: "Lab", questions: Sequence[Question], layers: Sequence[int]) -> dict[int, float]:
    """Of each layer's state at the last prompt token."""
    prompts = [(Request(question.prompt, prefill=question.prefill), "") for question in questions]

    def fit() -> dict[str, np.ndarray]:
        states = np.stack([each.prompt for each in lab.states("sweep norms", prompts, layers)])
        return {"norms": np.median(np.linalg.norm(states, axis=-1), axis=0)}

    fitted = lab.fitted("median norms", [sorted(question.text for question in questions), layers], fit)
    return dict(zip(layers, fitted["norms"].tolist(), strict=True))


def random_direction(lab: "Lab", layer: int) -> np.ndarray:
    return unit(np.random.RandomState(lab.seed_for("random direction", layer) % 2**32).standard_normal(lab.width))


def _goes_on(results: Sequence[Result]) -> bool:
    return not results or Swept(0, 0, 0, results[-1].coherent_share).coherent


def _checked_doses(doses: Any) -> list[float]:
    given = list(doses) if isinstance(doses, Iterable) and not isinstance(doses, str | Mapping) else []
    if not any(given) or not all(isinstance(dose, Real) and math.isfinite(dose) for dose in given):
        raise InputError(f"doses is a list of numbers other than 0, such as [0.25, 0.5], not {doses!r:.80}.")
    return sorted({float(dose) for dose in given if dose}, key=abs)


def _split(
    runner: CellRunner, questions: Iterable[Any], selection: Iterable[Any] | None, measure: Measure
) -> tuple[list[Question], list[Question]]:
    asked = runner.questions(questions, measure)
    if selection is not None:
        choosing = runner.questions(selection, measure)
    else:
        # By a hash of each question alone, so that adding questions moves none of the others across.
        draws = {each: runner.lab.seed_for("selection", folded(each.text)) / 16**15 for each in asked}
        limit = max(SELECTION_SHARE, sorted(draws.values())[: FEWEST_QUESTIONS // 2][-1])
        choosing = [each for each in asked if draws[each] <= limit]
    chosen = {folded(each.text) for each in choosing}
    confirming = [each for each in asked if folded(each.text) not in chosen]
    if len(choosing) + len(confirming) < FEWEST_QUESTIONS or not confirming:
        raise InputError(f"A sweep chooses on some questions and confirms on others, and {len(asked)} are too few.")
    return choosing, confirming


def _plot(stage: str, tried: dict[str, dict[Swept, Result]], kept: dict[str, Swept], baseline: Result) -> Figure:
    points = []
    for name, cells in tried.items():
        for cell, result in cells.items():
            effect = Estimate.of(result.minus(baseline))
            is_kept = cell == kept[name] and cell.coherent
            points.append(
                DosePoint(name, cell.layer, cell.dose, effect.estimate, Source.of(effect), cell.coherent, is_kept)
            )
    note = f"On the {len(baseline.questions)} questions that chose the layer and dose. No verdict rests on them."
    y = f"Change in {baseline.measure.quantity}"
    return dose_response(
        f"dose response {stage}", points, title=f"Dose and response: {baseline.measure.name}", note=note, y=y
    )
