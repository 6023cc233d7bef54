import csv
import errno
import json
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from steerproof.errors import RunStopped
from steerproof.formats import read_vectors
from steerproof.report import pages
from steerproof.report.folder import write_report
from steerproof.report.run import Run
from steerproof.studies import exhibits as ex
from tests.report.synthetic import HOSTILE, SETUP, check, claim, colour_exhibits, readwrite_exhibits


def strictly(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def lines(path):
    return [strictly(line) for line in path.read_text().splitlines()]


def verdicts(folder):
    return strictly((folder / "verdicts.json").read_text())


def table(folder, name):
    with (folder / "tables" / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_verdicts_have_the_public_shape(folder, run):
    document = verdicts(folder)
    assert (document["format"], document["profile"], document["seed"]) == (1, "laptop", 0)
    assert (document["incomplete"], document["smoke"]) == (False, False)
    assert document["model"]["revision"] == run.model.revision
    assert document["work"].items() >= {"answers_generated": 2860, "answers_judged": 2860, "model_loaded": True}.items()
    first = document["claims"][0]
    assert first.items() >= {"id": run.claims[0].id, "verdict": "pass", "expected": False, "gate": None}.items()
    wanted = {"rule": "above", "threshold": 0.2, "estimate": 0.6, "low": 0.51, "high": 0.681, "questions": 100}
    assert {name: first["checks"][0][name] for name in wanted} == pytest.approx(wanted)
    fact = first["gates"][1]
    assert (fact["name"], fact["rule"], fact["estimate"], fact["verdict"]) == ("extraction", "fact", None, "pass")


def test_a_check_keeps_the_method_that_decided_it(tmp_path):
    permuted = replace(check("pairs", "above", 0.5, 0.6), method="permutation")
    folder = write_report(Run(SETUP, claims=[claim("test_a", "A.", checks=[permuted])]), tmp_path)
    written = verdicts(folder)["claims"][0]["checks"][0]
    assert (written["method"], written["interval_method"]) == ("permutation", "gaffke")
    assert "decided by a permutation test" in (folder / "report.md").read_text()


@pytest.mark.parametrize("missing", [None, math.nan, math.inf])
def test_numbers_that_could_not_be_computed_are_null_and_are_not_drawn(tmp_path, missing):
    good = check("mean", "above", 0.0, 0.5, "inconclusive")
    checks = [replace(good, effect=replace(good.effect, estimate=e, low=missing, high=missing)) for e in (0.5, missing)]
    geometry = ex.ColourGeometry("colour", 0, ["full blue", "full yellow"], [[[math.nan] * 2] * 2])
    directions = ex.Directions("d", {0: [math.nan, 0.0], 1: [1.0, 0.0]})
    run = Run(SETUP, claims=[claim("test_a", "A.", "inconclusive", checks=checks)], exhibits=[geometry, directions])
    folder = write_report(run, tmp_path)
    assert [(c["estimate"], c["low"]) for c in verdicts(folder)["claims"][0]["checks"]] == [(0.5, None), (None, None)]
    assert "0.50 (no interval)" in (folder / "report.md").read_text()
    assert not any("nan" in plot.read_text() or "inf" in plot.read_text() for plot in folder.glob("plots/*"))
    assert list(read_vectors(folder / "directions/d.safetensors")) == [1]


def test_every_answer_has_a_line(folder, run):
    cells = [exhibit for exhibit in run.exhibits if exhibit.kind == "cell"]
    wanted = {(cell.name, a.id): (a.question, a.text) for cell in cells for a in cell.answers}
    written = lines(folder / "answers.jsonl")
    assert len(written) == len(wanted)
    assert {(line["cell"], line["id"]): (line["question"], line["text"]) for line in written} == wanted
    scores = {line["id"]: line["scores"] for line in written}
    assert scores[cells[0].answers[0].id] == cells[0].answers[0].scores
    for record, score in run.exhibits[-2].by_source["person"].items():
        assert scores[record]["task_success (person)"] == score


def test_colour_records_carry_their_deltas_and_every_source_of_scores(folder):
    records, *_, success, _ = colour_exhibits()
    written, row = lines(folder / "colour_records.jsonl"), records.rows[3]
    assert len(written) == 440
    assert written[3].items() >= vars(row).items()
    assert written[3]["axis_delta"] == row.deltas["steered"]["axis"]
    assert written[3]["scores"]["task_success"] == {name: by_id[row.id] for name, by_id in success.by_source.items()}
    assert list(written[-1]["scores"]["task_success"]) == ["provisional"]


def test_sweeps_of_one_trait_and_position_become_one_table_of_every_cell(folder):
    rows = table(folder, "sweep-enthusiasm-answer")
    assert len({(row["Direction"], row["Layer"], row["Dose"]) for row in rows}) == len(rows) == 5 * 3 * 6
    assert "null band" in (folder / "plots/dose-response-enthusiasm-answer.svg").read_text()


def test_the_added_share_counts_a_yellow_move_toward_yellow(tmp_path):
    records = colour_exhibits(tasks=1)[0]
    moves = {"blue": (10.0, 6.0), "yellow": (-6.0, -6.0)}
    rows = [
        replace(row, deltas={"steered": {"axis": moves[row.colour][0]}}, added={"axis": moves[row.colour][1]})
        for row in records.rows
        if row.condition == "full"
    ]
    folder = write_report(Run(SETUP, exhibits=[replace(records, rows=rows)]), tmp_path)
    assert [list(row.values()) for row in table(folder, "colour-added-vector")] == [
        ["full", "8.0", "6.0", "2.0", "0.75"]
    ]


def test_directions_can_be_read_back(folder):
    saved = read_vectors(folder / "directions/enthusiasm-persona.safetensors")
    assert saved[15] == pytest.approx(readwrite_exhibits()[-1].by_layer[15], rel=1e-6)


def test_plots_stand_alone(folder, hostile_folder):
    assert len(list(folder.glob("plots/*.svg"))) == 9
    for plot in [*folder.glob("plots/*.svg"), *hostile_folder.glob("plots/*.svg")]:
        tags = {node.tag.removeprefix("{http://www.w3.org/2000/svg}") for node in ElementTree.parse(plot).iter()}
        assert tags == {"svg", "title", "desc", "rect", "g", "path", "text"}


def test_a_plot_and_a_table_from_a_smoke_run_say_so(tmp_path, run):
    folder = write_report(Run(replace(SETUP, smoke=True), claims=run.claims), tmp_path)
    assert verdicts(folder)["smoke"]
    assert "Smoke run" in (folder / "plots/forest-decisive.svg").read_text()
    assert "Smoke run" in (folder / "tables/verdicts-decisive.tex").read_text()


def test_text_stays_text_in_the_files(hostile_folder):
    assert lines(hostile_folder / "answers.jsonl")[0]["text"] == HOSTILE
    assert table(hostile_folder, "verdicts-decisive")[0]["Check"].startswith("'=cmd()")
    assert {path.name for path in hostile_folder.parent.iterdir()} == {"latest", hostile_folder.name}
    assert len(list(hostile_folder.glob("tables/sweep-*.csv"))) == 1


def test_any_kind_of_exhibit_may_be_the_only_one(tmp_path):
    for exhibit in {each.kind: each for each in readwrite_exhibits() + colour_exhibits(tasks=1)}.values():
        folder = write_report(Run(SETUP, exhibits=[exhibit]), tmp_path)
        assert (folder / "score.html").exists() == (exhibit.kind == "records")
        assert verdicts(folder)["model"] == {"name": None, "revision": None}


def test_the_order_in_which_exhibits_arrive_changes_nothing(tmp_path, run, folder):
    again = write_report(replace(run, exhibits=run.exhibits[::-1]), tmp_path)
    for name in ("answers.jsonl", "report.md", "report.html"):
        assert (again / name).read_bytes() == (folder / name).read_bytes()


def test_runs_at_once_get_their_own_folders_and_latest_is_relative(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: write_report(Run(SETUP), tmp_path), range(4)))
    assert len(folders) == 4
    assert set(tmp_path.iterdir()) == folders | {tmp_path / "latest"}
    assert (tmp_path / "latest").readlink() in {Path(folder.name) for folder in folders}


def test_a_latest_that_was_copied_as_a_folder_is_kept(tmp_path):
    (tmp_path / "latest").mkdir()
    (tmp_path / "latest/report.md").write_text("from the pod")
    assert write_report(Run(SETUP), tmp_path).samefile(tmp_path / "latest")
    assert [path.read_text() for path in tmp_path.glob("copied-*/report.md")] == ["from the pod"]


def test_a_full_disk_is_named_and_leaves_the_last_report_in_place(tmp_path, monkeypatch):
    def fills_the_disk(*_):
        yield "<!doctype html>"
        raise OSError(errno.ENOSPC, "No space left on device")

    earlier = write_report(Run(SETUP), tmp_path)
    monkeypatch.setattr(pages, "report_page", fills_the_disk)
    with pytest.raises(RunStopped, match="The disk is full"):
        write_report(Run(SETUP), tmp_path)
    assert {path.resolve() for path in tmp_path.iterdir()} == {earlier}


def test_writing_a_report_imports_nothing_heavy(tmp_path):
    script = (
        "import sys, pathlib; from tests.report.synthetic import typical_run;"
        "from steerproof.report.folder import write_report; write_report(typical_run(), pathlib.Path(sys.argv[1]));"
        "print({'torch', 'transformers', 'anthropic', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=root, text=True) == "set()\n"
