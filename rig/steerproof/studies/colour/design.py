"""What the colour study steers with and on what: its layer, vectors, coefficient and records."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from steerproof.engine.rows import Request
from steerproof.errors import InputError, stopping
from steerproof.exhibits import Vectors
from steerproof.lab.coherence import Finding, coherent_share
from steerproof.lab.lab import Lab
from steerproof.lab.measures import Observation
from steerproof.lab.results import Result
from steerproof.lab.selection import SELECTION_COHERENCE
from steerproof.studies.colour import exhibits, shown
from steerproof.studies.colour.cells import as_cells, observation
from steerproof.studies.colour.extraction import ColourVectors, extract, extraction_runner, from_files
from steerproof.studies.colour.geometry import COLOURS, STEERED
from steerproof.studies.colour.palette import load_palette
from steerproof.studies.colour.readers import SavedRecord, read_records
from steerproof.studies.colour.records import BASE, STEERED_TREATMENTS, TREATMENTS, Record, RecordMaker, Treatment
from steerproof.studies.colour.settings import ColourSettings
from steerproof.text import folded

FIRST_SELECTION_TASKS = 10  # enough to rule out a coefficient that gives word salad, the dearest text


class Design:
    def __init__(self, lab: Lab, fit: int) -> None:
        self.lab = lab
        self.fit = fit  # from 0
        self.settings = settings = lab.settings(ColourSettings)
        self.palette = palette = load_palette()
        self.coherence = extraction_runner(lab).coherence_by("colour/reference", palette.extraction[0])
        with stopping():
            self._saved = read_records(lab.path(settings.records)) if settings.records else []
            if not self._saved and settings.tasks > len(palette.tasks):
                raise InputError(f"colour.tasks is {settings.tasks}, but there are {len(palette.tasks)} tasks.")
            if (asked := settings.selection_tasks) > len(palette.selection):
                raise InputError(f"colour.selection_tasks is {asked}, but there are {len(palette.selection)}.")
            self._selection = palette.selection[:asked]
            self.layer = self._saved_layer(self._saved, lab.depth)
            self.downstream_layer = settings.downstream_block(self.layer, lab.depth)
            self._check_saved_prompts(self._saved)

    def named(self, name: str) -> str:
        return f"{name}, fit {self.fit + 1}" if self.fit else name

    def stage(self, name: str) -> str:
        return f"colour/fit {self.fit + 1}/{name}" if self.fit else f"colour/{name}"

    @cached_property
    def vectors(self) -> ColourVectors:
        lab = self.lab
        with stopping():
            if self.settings.vectors:
                vectors = from_files(lab, self.layer)
            else:
                vectors = extract(lab, self.palette, self.stage("extraction"), self.fit)
        steered = vectors.layers[self.layer]
        if len(steered.full) < len(COLOURS):
            lab.note(f"The shared direction is the mean of the vectors given: {', '.join(steered.full)}.")
        if len(vectors.layers) == lab.depth and not self.fit:
            tables = [layer.cosines()[1].round(4).tolist() for layer in vectors.layers.values()]
            lab.show(*exhibits.of_geometry(shown.ColourGeometry("colour", self.layer, steered.cosines()[0], tables)))
        model = None if self.settings.vectors else (lab.identity.name, lab.identity.fingerprint)
        for colour in steered.full:
            by_layer = {block: layer.full[colour].tolist() for block, layer in vectors.layers.items()}
            lab.show(Vectors(self.named(f"colour {colour}"), by_layer, model))
        return vectors

    @cached_property
    def extraction_cells(self) -> dict[str, Result]:
        """By colour. Only a claim about these answers themselves needs to know which are coherent."""
        stage, groups = self.stage("extraction"), self.vectors.answers
        findings = iter(self.coherence.assess(stage, [answer for group in groups.values() for answer in group]))
        measured = {name: [observation(answer, next(findings)) for answer in group] for name, group in groups.items()}
        return as_cells(extraction_runner(self.lab).using(stage=stage), "coherent", measured) if groups else {}

    @cached_property
    def records(self) -> list[Record]:
        stage = self.stage("records")
        if not self._saved:
            return self._maker.make(stage, self.palette.tasks[: self.settings.tasks], TREATMENTS, self._coefficient())
        steered = [record for record in self._saved if record.condition in STEERED]
        stated = [record.coefficient for record in steered if record.coefficient is not None]
        coefficient = self._coefficient() if len(stated) < len(steered) else next(iter(stated), 0.0)
        if len(stated) < len(steered):
            self.lab.note(f"Some saved records state no coefficient. Their steered readout assumes {coefficient:g}.")
        if any(record.condition == "prompted" and not record.system for record in self._saved):
            self.lab.note("Some prompted records state no system prompt. Their steered readout assumes this study's.")
        return self._maker.adopt(stage, self._saved, coefficient)

    def findings(self, stage: str, records: Sequence[Record], *, choosing: bool = False) -> dict[Record, Finding]:
        findings = self.coherence.assess(stage, [record.answer for record in records], choosing=choosing)
        return dict(zip(records, findings, strict=True))

    def as_cells(
        self, stage: str, findings: Mapping[Record, Finding], measure: str, values: Mapping[Record, float]
    ) -> dict[str, Result]:
        measured: dict[str, list[Observation]] = {}
        for record, finding in findings.items():
            row = observation(record.answer, finding, values.get(record), record.id)
            measured.setdefault(record.cell_name, []).append(row)
        baseline = next((record.cell for record in findings if record.treatment == BASE), "")
        limit = max(record.max_new_tokens for record in findings)
        runner = extraction_runner(self.lab).using(stage=stage, baseline=baseline, max_new_tokens=limit)
        return as_cells(runner, measure, measured)

    @property
    def _maker(self) -> RecordMaker:
        return RecordMaker(self.lab, self.palette, self.layer, self.vectors.layers[self.layer])

    def _coefficient(self) -> float:
        """The largest at which every condition stays coherent on the selection tasks, or else the smallest."""
        *larger, smallest = sorted(set(self.settings.coefficients), reverse=True)
        return next(filter(self._stays_coherent, larger), smallest)

    def _stays_coherent(self, coefficient: float) -> bool:
        """It stops as soon as a cell cannot reach the share, so the cells likeliest to miss it are finished first."""
        stage, tasks = self.stage(f"coefficient {coefficient:g}"), self._selection

        def shares_at_best(count: int, treatments: list[Treatment]) -> list[float]:
            records = self._maker.make(
                stage, tasks[:count], treatments, coefficient, tasks[count:], lambda: not self.coherence.is_judged
            )
            findings = self.findings(stage, records, choosing=True)
            cells = self.as_cells(stage, findings, "coherent", {}).values()
            return [coherent_share(cell.findings + [Finding(True)] * (len(tasks) - count)) for cell in cells]

        shares = shares_at_best(min(FIRST_SELECTION_TASKS, len(tasks)), STEERED_TREATMENTS)
        suspects = [treatment for treatment, share in zip(STEERED_TREATMENTS, shares, strict=True) if share < 1]
        return min(shares) >= SELECTION_COHERENCE and all(
            min(shares_at_best(len(tasks), treatments)) >= SELECTION_COHERENCE
            for treatments in (suspects, STEERED_TREATMENTS)
            if treatments
        )

    def _saved_layer(self, saved: list[SavedRecord], depth: int) -> int:
        layers = {record.layer for record in saved if record.condition in STEERED and record.layer is not None}
        if len(layers) > 1:
            raise InputError(
                f"{self.settings.records} steers layers {sorted(layers)}. Give one layer's records at a time."
            )
        return (self.settings.model_copy(update={"layer": layers.pop()}) if layers else self.settings).block(depth)

    def _check_saved_prompts(self, saved: list[SavedRecord]) -> None:
        used = [] if self.settings.vectors else [*self.palette.extraction[0]]
        if any(record.condition in STEERED and record.coefficient is None for record in saved):
            used += self._selection
        used = list(map(folded, used))
        for record in saved:
            if folded(record.prompt) in used:
                raise InputError(
                    f"{self.settings.records}: task {record.task!r} asks {record.prompt!r}, which this study uses to "
                    "choose its vectors or coefficient. Leave that task out."
                )
            limit = record.max_new_tokens or self.settings.max_new_tokens
            self.lab.engine.will_ask([Request(record.prompt, record.system)], limit)
