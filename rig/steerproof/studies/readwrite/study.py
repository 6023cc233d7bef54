"""The study of one trait, as its claims ask about it. Each stage runs when a claim first needs it.

A claim's body runs once for each planned look and each fit. So what is kept here is a cell's `Result`, which follows
the look, and never an effect; and whatever rests on a direction is kept by fit.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property

from steerproof.engine.rows import Position
from steerproof.errors import InputError
from steerproof.lab.cells import Cell
from steerproof.lab.results import Result, all_coherent
from steerproof.lab.validity import judge_validity
from steerproof.stats import Check, Effect, fact, paired, plan_looks, reach
from steerproof.studies.readwrite import exhibits
from steerproof.studies.readwrite.ablation import Ablation
from steerproof.studies.readwrite.confirm import Confirmed, picks_of
from steerproof.studies.readwrite.directions import TraitDirections
from steerproof.studies.readwrite.fit import Fit
from steerproof.studies.readwrite.margin import Margins, Pools
from steerproof.studies.readwrite.prompted import Prompted, prompted_answers
from steerproof.studies.readwrite.reading import map_reads
from steerproof.studies.readwrite.shown import DIRECTIONS
from steerproof.studies.readwrite.sweep import CONTROLS, Arm, ArmSweep

DECISIVE_ARMS = [Arm(name) for name in ("persona", "map", *CONTROLS)]
EXPLORATORY_ARMS = [Arm("mean_difference"), *(Arm(name, "context") for name in DIRECTIONS)]
CONFIRMED_ARMS = [*DECISIVE_ARMS, Arm("mean_difference"), Arm("map", "context")]
ENOUGH_QUESTIONS = 100


class ReadWrite:
    def __init__(self, directions: TraitDirections) -> None:
        self.directions = directions
        self.lab = directions.lab
        self.trait = directions.trait
        self.threshold = directions.settings.threshold
        self._stages_of = cache(lambda fit: FitStages(self, fit))
        self.lab.show(exhibits.chapter(self.trait.name))

    @cached_property
    def baseline(self) -> Result:
        (baseline,) = self.confirming(f"{self.trait.name}/ceiling")([Cell("baseline")])
        if len(baseline.questions) < ENOUGH_QUESTIONS:
            self._note_reach(len(baseline.questions))
        return baseline

    def confirming(
        self, stage: str, baseline: str = "", beside: Sequence[Cell] = ()
    ) -> Callable[[list[Cell]], list[Result]]:
        """What runs cells on the confirmation questions. Under planned looks a call generates nothing yet."""
        settings = self.directions.settings
        runner = self.directions.runner.using(
            stage=stage, baseline=baseline, until_decided=settings.until_decided, beside=[beside]
        )
        return lambda cells: runner(cells, self.trait.confirmation[: settings.questions], self.trait)

    def confirmed(self, direction: str, position: Position = "answer") -> Confirmed:
        if (arm := Arm(direction, position)) not in CONFIRMED_ARMS:
            known = ", ".join(f"{each.direction} at {each.position}" for each in CONFIRMED_ARMS)
            raise InputError(
                f"The study confirms {known}, but not {direction} at {position}. Use steer_cells for that."
            )
        return (self._stages.decisive if arm in DECISIVE_ARMS else self._stages.exploratory)[arm]

    def effect(self, direction: str, against: str | None = None) -> Effect:
        """The rate in the direction's kept cell, minus the baseline's or that in another direction's kept cell."""
        return self.confirmed(direction).kept.minus(self.confirmed(against).kept if against else self.baseline)

    def effects(self, direction: str, position: Position = "answer") -> list[Effect]:
        """One for each confirmed cell."""
        return [cell.minus(self.baseline) for cell in self.confirmed(direction, position).cells]

    def judge_is_valid(self) -> Check:
        return judge_validity(self.lab, self.trait)

    def has_headroom(self) -> Check:
        most = round(1 - 2 * self.threshold, 12)
        check = self._once_met(lambda: self.baseline.mean().below(most), self.baseline)
        return check.advising("Write questions on which the unsteered model shows the trait less often.")

    def positive_control(self) -> Check:
        check = self._once_met(lambda: self.effect("persona").above(0), self.confirmed("persona").kept, self.baseline)
        return check.advising(
            "Find a layer and dose at which the persona vector moves the rate, to show that steering works."
        )

    def rates_differ(self, first: str, second: str) -> Check:
        effect, near = self.effect(first, against=second), self.threshold / 2
        check = effect.below(0) if (effect.estimate or 0) < 0 else effect.above(0)
        if check.verdict != "pass" and effect.within(near).verdict == "pass":
            # Equal rates would leave the gate undecided through every look, and spend all the questions.
            text = f"the rates of {first} and {second} are within {near:g} of each other: the difference is {effect}"
            check = fact(False, text, effect.cells)
        return check.advising(
            f"The judged rate does not order {first} and {second}, so the margin has nothing to agree with."
        )

    def map_reads(self) -> Check:
        return map_reads(self.directions.fit, self._held_out)

    @cached_property
    def pools(self) -> Pools:
        return Pools.of(self._held_out, self.directions.settings.margin_pool)

    @property
    def margins(self) -> Margins:
        return self._stages.margins

    @property
    def ablation(self) -> Ablation:
        return self._stages.ablation

    @property
    def _stages(self) -> "FitStages":
        return self._stages_of(self.directions.fit)

    @cached_property
    def _held_out(self) -> list[Prompted]:
        """No direction is fitted on these, so every fit shares them."""
        directions = self.directions
        runner = directions.runner.using(stage=f"{self.trait.name}/held out", samples=1, capture=directions.layers)
        return prompted_answers(runner, self.trait, self.trait.selection)

    def _once_met(self, gate: Callable[[], Check], *cells: Result) -> Check:
        """The gate at the first look that met it, so that a claim that goes on asks no more of its cells."""
        present = self.lab.evaluation
        for look in range(present.look or 0):
            with self.lab.evaluating(replace(present, look=look, seen={})):
                if (check := gate()).verdict == all_coherent(cells).verdict == "pass":
                    return check
        return gate()

    def _note_reach(self, questions: int) -> None:
        zeros = dict.fromkeys(range(questions), 0)
        last_look = plan_looks([questions])[-1] if self.directions.settings.until_decided else None
        nothing = paired(zeros, zeros, (0, 1)).at(last_look)
        steers, inert = (reach(check) for check in (nothing.above(self.threshold), nothing.within(self.threshold)))
        self.lab.note(
            f"{self.trait.name} has only {questions} confirmation questions, which can decide only plain cases. "
            f"For steering: {steers and steers.sentence} For an inert direction: {inert and inert.sentence}"
        )


class FitStages:
    """The stages that rest on one fit of the directions."""

    def __init__(self, study: ReadWrite, fit: Fit) -> None:
        self._study = study
        self._fit = fit
        self._sweeps: list[ArmSweep] = []

    @cached_property
    def decisive(self) -> dict[Arm, Confirmed]:
        return self._swept_and_confirmed("", DECISIVE_ARMS)

    @cached_property
    def exploratory(self) -> dict[Arm, Confirmed]:
        # The sweeps share their baseline. Keeping their order fixed keeps the batches, and so bf16 text, the same.
        _ = self.decisive
        return self._swept_and_confirmed("exploratory ", EXPLORATORY_ARMS)

    @cached_property
    def margins(self) -> Margins:
        return Margins(self._fit, self._study.pools, lambda direction: self._study.confirmed(direction).kept)

    @cached_property
    def ablation(self) -> Ablation:
        layer = self.decisive[Arm("persona")].picks[0].layer
        return Ablation.of(self._fit, layer, self._study.confirming(self._fit.stage("ablation")))

    def _swept_and_confirmed(self, prefix: str, arms: list[Arm]) -> dict[Arm, Confirmed]:
        study, fit = self._study, self._fit
        self._sweeps.append(sweep := ArmSweep.of(fit, f"{prefix}sweep", arms))
        study.lab.show(*exhibits.of_sweeps(*(shown for each in self._sweeps for shown in each.exhibits())))
        picks = {arm: picks_of(fit, arm, sweep.cells[arm]) for arm in arms if arm in CONFIRMED_ARMS}
        cells = [arm.cell(fit, pick.layer, pick.dose) for arm in picks for pick in picks[arm] if pick.coherent]
        run = study.confirming(fit.stage(f"{prefix}confirm"), study.baseline.path, cells)
        return {arm: Confirmed(fit, arm, picks[arm], run) for arm in picks}
