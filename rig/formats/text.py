"""Text and JSON from a user's file, with errors that name the file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from steerproof.errors import InputError

MAX_TEXT_BYTES = 512 * 2**20
MAX_LISTED = 50


def existing_file(path: str | Path) -> Path:
    path = Path(path).expanduser()
    if not path.is_file():
        problem = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}. Check the path; a relative one starts from {Path.cwd()}.")
    return path


def read_text(path: Path) -> str:
    """The file's text, with its line endings as they are: a saved answer must come back exactly."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_TEXT_BYTES // 2**20} MiB. Keep only the rows you need.")
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8').") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}, line {line}: not valid JSON ({error.msg}, at column {error.colno}).") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}, line {first_line}: the JSON is nested too deeply or has a huge number.") from error


def listed(path: Path, problems: Sequence[str]) -> InputError:
    """One error for all of a file's problems, so that it is mended in one go."""
    if len(problems) == 1:
        return InputError(f"{path}, {problems[0]}")
    more = [f"and {len(problems) - MAX_LISTED} more"] if len(problems) > MAX_LISTED else []
    return InputError("\n  ".join([f"{path} has {len(problems)} problems:", *problems[:MAX_LISTED], *more]))
