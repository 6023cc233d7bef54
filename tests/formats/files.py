"""Files for the readers' tests."""

import json
from pathlib import Path

import pytest


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def write_jsonl(path, rows):
    return write(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def shared(name):
    path = Path(__file__).parents[3] / "shared" / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is other people's data, and is not part of the project")
    return path
