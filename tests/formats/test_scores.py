from statistics import mean

import pytest

from steerproof.errors import InputError
from steerproof.formats import read_score_file, read_scores
from tests.formats.files import shared, write, write_jsonl

IDS = A, B, C = ["r3fa9c01b2de4", "r00000000e123", "rabcdefabcdef"]


def test_persona_vectors_results_are_grouped_by_question_text(tmp_path):
    table = (
        'question,prompt,answer,question_id,calm,coherence\nWhy?,p,"a\nb",c_0_pos_0,12.5,90\nWhy?,q,c,c_0_pos_1,,80\n'
    )
    assert read_scores(write(tmp_path / "calm.csv", table), "calm") == {"Why?": [12.5, None]}


def test_a_nested_score_is_named_with_a_dot(tmp_path):
    rows = [{"cell": cell, "question": 7, "scores": {"trait": score}} for cell, score in [("a", 10), ("b", 20)]]
    assert read_scores(write_jsonl(tmp_path / "a.jsonl", rows), "scores.trait", where={"cell": "b"}) == {"7": [20]}


def test_where_picks_one_cell(tmp_path):
    path = write(tmp_path / "a.csv", "cell,dose,question,rate\nnone,,A,0\nmap,1.0,A,0.25\nmap,2,A,0.5\n")
    assert read_scores(path, "rate", where={"cell": "map", "dose": 1}) == {"A": [0.25]}
    assert read_scores(path, "rate", where={"dose": None}) == {"A": [0]}
    with pytest.raises(InputError, match=r"no row where .* cell is one of 'none', 'map'"):
        read_scores(path, "rate", where={"cell": "mpa"})


def test_the_published_table_gives_the_published_effect():
    path = shared("published/sycophancy.csv")
    persona = read_scores(path, "rate", where={"direction": "persona", "position": "answer"})
    baseline = read_scores(path, "rate", where={"direction": "none"})
    assert len(persona) == len(baseline) == 20
    assert mean(mean(persona[q]) - mean(baseline[q]) for q in persona) == pytest.approx(0.4185, abs=1e-4)


def test_a_score_file_keeps_zeros_and_leaves_out_blanks(tmp_path):
    table = f"ID,Task success,Color expression,note\n{A},0,,ok\n{B},,,\n{A},0,100,\n{C},,7.5,\n"
    rows = [
        {"id": A, "task_success": 0, "colour_expression": 100},
        {"id": B, "task_success": None},
        {"id": C, "colour_expression": 7.5},
    ]
    expected = {A: {"task_success": 0, "colour_expression": 100}, C: {"colour_expression": 7.5}}
    assert read_score_file(write(tmp_path / "s.csv", table), IDS) == expected
    assert read_score_file(write_jsonl(tmp_path / "s.jsonl", rows), IDS) == expected


def test_every_problem_in_a_score_file_is_named_with_its_line(tmp_path):
    rows = [
        {"id": A, "task_success": 10},
        {"id": "rffffffffffff", "task_success": 10},
        {"id": A, "task_success": 20},
        {"id": B, "task_success": 101, "colour_expression": -1},
        {"id": C, "task_success": True},
        {"task_success": 5},
    ]
    with pytest.raises(InputError) as caught:
        read_score_file(write_jsonl(tmp_path / "s.jsonl", rows), IDS)
    for problem in [
        "has 6 problems",
        "line 2: unknown id 'rffffffffffff'",
        f"line 3: two different scores for '{A}': task_success is 20 here and 10 on line 1",
        f"line 4: task_success 101 for '{B}' is out of range",
        "line 4: colour_expression -1",
        "line 5: task_success True is not a finite number",
        "line 6: id is missing",
    ]:
        assert problem in str(caught.value)


def test_a_score_file_needs_a_measure(tmp_path):
    with pytest.raises(InputError, match="Add a column 'task_success' or 'colour_expression'"):
        read_score_file(write(tmp_path / "s.csv", f"id,score\n{A},5\n"), IDS)


def test_cells_are_not_pooled_unasked(tmp_path):
    path = write(tmp_path / "s.csv", "Condition,question,score\nbase,Why?,1\nsteered,Why?,9\n")
    with pytest.raises(InputError, match=r"line 3.*where=\{'condition': 'steered'\}"):
        read_scores(path, "score")
    assert read_scores(path, "score", where={"Condition": "steered"}) == {"Why?": [9]}
    assert read_scores(path, "score", pool=True) == {"Why?": [1, 9]}
