"""From what a claim stated, on one fit and at one look, to a decision."""

from dataclasses import dataclass, field

from steerproof.lab.gates import gates_for, remarks_on, scope_of
from steerproof.lab.lab import Lab
from steerproof.lab.looks import Evaluation
from steerproof.lab.results import Result
from steerproof.plugin.claim import Stated
from steerproof.plugin.widening import choices_made
from steerproof.stats import Check, Decision, Look, decide

Gates = list[tuple[str, Check]]


@dataclass(frozen=True)
class Weighed:
    stated: Stated
    evaluation: Evaluation
    look: Look | None
    decision: Decision
    gates: Gates  # those stated, then those that the harness added
    looked_at: list[Result] = field(default_factory=list)  # the cells that its checked ones may have been picked from
    choices: int = 1  # what each tail was divided by for that
    scope: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    hides_a_fail: bool = False  # a gate closed after a check that fails, so nothing may excuse it

    @property
    def needs_more(self) -> bool:
        failed = any(check.verdict == "fail" for _, check in self.gates)
        return self.decision.verdict == "inconclusive" and self.evaluation.has_more_looks and not failed


def look_of(evaluation: Evaluation) -> Look | None:
    """The look that it has reached. Of several sets of questions, the strictest counts."""
    looks = [schedule.take(evaluation)[1] for schedule in evaluation.schedules]
    return min(looks, key=lambda look: (look.tail, -look.number), default=None)


def weigh(lab: Lab | None, stated: Stated, evaluation: Evaluation) -> Weighed:
    """The lab, if the run has opened one, must be at this evaluation."""
    checks, closed = stated.checks, _not_met(stated.gates)
    added = _forgotten_gates(lab, stated) if lab else []
    read = [lab.results[path] for path in evaluation.seen if path in lab.results] if lab else []
    looked_at, choices = choices_made(read, stated)
    scope, remarks = (scope_of(lab, checks), remarks_on(lab, checks)) if lab else ([], [])
    look, gates = look_of(evaluation), stated.gates + added
    hides_a_fail = False

    def fails(some: list[Check]) -> bool:
        return bool(some) and decide(some, choices, look).verdict == "fail"

    # A judge that cannot be trusted, or garbled answers, are the likely cause of any other gate that closed.
    if blocking := [gate for gate in added if gate[1].verdict == "fail"] or closed + _not_met(added):
        name, check = blocking[0]
        decision = Decision("inconclusive", name, _move(name, check), tuple(each.at(look) for each in checks))
        if not _not_met(added) and (check.verdict == "fail" or not evaluation.has_more_looks):
            if fails(earlier := _stated_while_met(stated)):
                decision = decide(earlier, choices, look)
            else:
                hides_a_fail = fails(checks)
    else:
        decision = decide(checks, choices, look)
    return Weighed(stated, evaluation, look, decision, gates, looked_at, choices, scope, remarks, hides_a_fail)


def _not_met(gates: Gates) -> Gates:
    return [(name, check) for name, check in gates if check.verdict != "pass"]


def _forgotten_gates(lab: Lab, stated: Stated) -> Gates:
    """The harness's own gates, on the cells behind the checks and behind each gate that rests on an effect."""
    names = [name for name, _ in stated.gates]
    measured = [check for _, check in stated.gates if check.cells and _is_of_this_look(check, lab.evaluation)]
    # A gate may well say that something did not change, so only the checks need a positive control.
    found = [gate for gate in gates_for(lab, stated.checks, names) if gate[0] == "positive_control"]
    found = [*gates_for(lab, [*stated.checks, *measured], ["positive_control"]), *found]
    said = {(name, check.label) for name, check in stated.gates}
    new = {(name, check.label): check for name, check in found if (name, check.label) not in said}
    return [(name, check) for (name, _), check in new.items() if check.verdict != "pass" or name not in names]


def _is_of_this_look(check: Check, evaluation: Evaluation) -> bool:
    """A gate that was settled at an earlier look must not make its cells answer more questions."""
    look = check.effect and check.effect.look
    return bool(check.effect) and not (look and evaluation.look is not None and look.number <= evaluation.look)


def _stated_while_met(stated: Stated) -> list[Check]:
    """The checks for which each gate that closed had been met, as in the earlier rounds of a loop."""
    met = {name: False for name, _ in _not_met(stated.gates)}
    checks = []
    for name, check in stated.steps:
        if name in met:
            met[name] = check.verdict == "pass"
        elif name is None and all(met.values()):
            checks.append(check)
    return checks


def _move(name: str, check: Check) -> str:
    # An undecided gate may only need more questions. One that is decided against needs another design.
    moves = [check.next_move and f"The {name} gate is undecided. {check.next_move}", check.advice]
    return " Otherwise: ".join(filter(None, moves)) or f"Change the study so that the {name} gate holds."
