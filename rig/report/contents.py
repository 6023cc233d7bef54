"""What the report holds and in what order. The Markdown, the page and the saved files all come from this."""

from dataclasses import dataclass, field

from steerproof.report import colour_tables, readwrite_tables
from steerproof.report.evidence import Evidence
from steerproof.report.run import ClaimResult, Run
from steerproof.report.table import Table


@dataclass(frozen=True)
class Section:
    title: str
    parts: list[Table]
    claims: list[ClaimResult] = field(default_factory=list)  # whose verdicts stand beside the first part


def study_sections(run: Run, evidence: Evidence) -> list[Section]:
    traits = sorted({sweep.trait for sweep in evidence.sweeps} | {margins.name for margins in evidence.margins})
    sections = [Section(f"Read/write study: {trait}", _trait_parts(trait, evidence)) for trait in traits]
    sections.append(Section("Colour study", _colour_parts(evidence), evidence.colour_claims(run)))
    return [section for section in sections if section.parts]


def _trait_parts(trait: str, evidence: Evidence) -> list[Table]:
    parts = []
    for sweep in evidence.sweeps:
        if sweep.trait == trait:
            parts += [readwrite_tables.sweep_table(sweep)]
    for margins in evidence.margins:
        if margins.name == trait:
            parts += [readwrite_tables.margin_table(margins)]
    return parts


def _colour_parts(evidence: Evidence) -> list[Table]:
    parts = []
    if records := evidence.records:
        parts += [
            colour_tables.match_table(records),
            colour_tables.added_table(records),
            colour_tables.projection_table(records),
        ]
    if geometry := evidence.geometry:
        parts += [colour_tables.cosine_table(geometry), colour_tables.depth_table(geometry)]
    parts += [colour_tables.source_table(evidence.scores), colour_tables.agreement_table(evidence.scores)]
    return [part for part in parts if part.rows]
