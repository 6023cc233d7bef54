"""Writes a run's folder."""

import re
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path

from steerproof.report import findings, json_files, markdown
from steerproof.report.claim_tables import verdicts_table
from steerproof.report.contents import Section, study_sections
from steerproof.report.evidence import Evidence
from steerproof.report.run import Run
from steerproof.report.table import as_csv, as_latex
from steerproof.report.words import file_stem
from steerproof.store.files import writing


def write_report(run: Run, reports: Path) -> Path:
    """Write a new folder under `reports`, and only then point `latest` at it."""
    evidence = Evidence(run)
    sections = study_sections(run, evidence)
    started = re.sub(r"\D", "", run.setup.started)
    folder = reports / f"{started[:8]}-{started[8:14]}-{_unique()}"
    with writing(folder):
        folder.mkdir()
    try:
        _fill(folder, run, evidence, sections)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)  # half a report could be taken for a whole one
        raise
    _point(reports / "latest", folder)
    markdown.add_to_job_summary(run, sections)
    return folder


def _fill(folder: Path, run: Run, evidence: Evidence, sections: list[Section]) -> None:
    _write(folder / "verdicts.json", [json_files.verdicts(run, evidence)])
    _write(folder / "answers.jsonl", json_files.answer_lines(evidence))
    _write(folder / "report.md", [markdown.render(run, sections)])
    if evidence.records:
        _write(folder / "colour_records.jsonl", json_files.record_lines(evidence.records, evidence.scores))
    warnings = " ".join(f"{heading}." for heading in findings.banners(run))
    tables = [verdicts_table(group, warnings) for group in findings.groups(run)]
    for table in tables + [part for section in sections for part in section.parts]:
        _write(folder / "tables" / f"{file_stem(table.name)}.csv", [as_csv(table)])
        _write(folder / "tables" / f"{file_stem(table.name)}.tex", [as_latex(table)])


def _write(path: Path, pieces: Iterable[str]) -> None:
    with writing(path), path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(pieces)


def _point(link: Path, folder: Path) -> None:
    with writing(link):
        if link.is_dir() and not link.is_symlink():
            # Copying reports from another machine can turn the link into a folder, which is someone's results.
            link.rename(link.with_name(f"copied-{_unique()}"))
        fresh = link.with_name(f".{link.name}-{_unique()}")
        fresh.symlink_to(folder.name, target_is_directory=True)
        fresh.replace(link)


def _unique() -> str:
    return uuid.uuid4().hex[:8]
