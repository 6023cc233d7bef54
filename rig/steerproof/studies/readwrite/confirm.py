"""Confirm: the cells that a sweep kept, on questions that had no part in choosing them."""

from collections.abc import Callable, Iterable
from functools import cached_property

from steerproof.lab.cells import Cell
from steerproof.lab.coherence import INCOHERENT
from steerproof.lab.results import Result, all_coherent
from steerproof.lab.selection import Swept, strongest, to_confirm_inert
from steerproof.stats import Check, fact
from steerproof.studies.readwrite.fit import Fit
from steerproof.studies.readwrite.sweep import Arm


def picks_of(fit: Fit, arm: Arm, swept: Iterable[Swept]) -> list[Swept]:
    preferred = fit.settings.selection_coherence
    return to_confirm_inert(swept, preferred) if arm.direction == "map" else [strongest(swept, preferred)]


class Confirmed:
    """An arm's confirmed cells. The first is its kept cell, which runs apart, since most claims need no other."""

    def __init__(self, fit: Fit, arm: Arm, picks: list[Swept], run: Callable[[list[Cell]], list[Result]]) -> None:
        self.arm = arm
        self.picks = picks
        self._cells = [arm.cell(fit, pick.layer, pick.dose) for pick in self.picks]
        self._run = run

    @cached_property
    def kept(self) -> Result:
        return self._run(self._cells[:1])[0]

    @cached_property
    def cells(self) -> list[Result]:
        return [self.kept, *(self._run(self._cells[1:]) if self._cells[1:] else ())]

    @property
    def scope(self) -> str:
        cells = "; ".join(f"layer {pick.layer}, dose {pick.dose:g}" for pick in self.picks)
        return f"At position {self.arm.position}, in these cells and no others: {cells}."

    def had_coherent_cell(self) -> Check:
        found = self.picks[0].coherent
        text = f"the sweep found {'a' if found else 'no'} coherent cell of {self.arm.direction} (one needed)"
        return fact(found, text).advising(INCOHERENT)

    def is_coherent(self, *, kept_only: bool = False) -> Check:
        if not self.picks[0].coherent:
            return self.had_coherent_cell()
        return all_coherent([self.kept] if kept_only else self.cells)
