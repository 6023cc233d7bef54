"""A list of questions, from plain text."""

from pathlib import Path

from steerproof.formats.text import existing_file, read_text


def read_questions(path: str | Path) -> list[str]:
    return [line.strip() for line in read_text(existing_file(path)).splitlines() if line.strip()]
