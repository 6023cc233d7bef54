import random
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from steerproof.formats import read_score_file
from steerproof.report.blinding import blind_tasks
from steerproof.report.pages import scoring_page
from tests.report.synthetic import HOSTILE, STYLES, colour_exhibits

RECORDS = colour_exhibits()[0]
BY_ID = {row.id: row for row in RECORDS.rows}


@pytest.fixture
def scoring(page, folder):
    page.goto((folder / "score.html").as_uri())
    return page


def saved_scores(page):
    with page.expect_download() as download:
        page.keyboard.press("Control+s")
    path = download.value.path()
    return read_score_file(path.rename(path.with_suffix(".jsonl")), BY_ID)


def test_the_page_is_the_same_whatever_the_conditions_and_their_order():
    rng, rows = random.Random(0), []
    for start in range(0, 440, 11):
        for row in rng.sample(RECORDS.rows[start : start + 11], 11):
            other = {"condition": "axis", "prompt": "Be blue."} if row.colour else {}
            rows.append(
                replace(row, system=None, cell="", deltas={}, added={}, coefficient=0.0, coherent=False, **other)
            )
    assert scoring_page(replace(RECORDS, rows=rows), "pytest") == scoring_page(RECORDS, "pytest")


def test_a_base_record_stands_out_by_neither_place_nor_style():
    shown = [(place, answer) for task in blind_tasks(RECORDS) for place, answer in enumerate(task["answers"])]
    base = [(place, answer["style"]) for place, answer in shown if BY_ID[answer["id"]].condition == "base"]
    assert len({place for place, _ in base}) >= 8
    assert {style for _, style in base} == set(STYLES.values())
    assert all(a["style"] == STYLES[colour] for _, a in shown if (colour := BY_ID[a["id"]].colour))


def test_scores_are_typed_kept_across_a_reload_and_saved_for_the_right_answers(scoring):
    texts = scoring.locator(".answer .text").all_text_contents()
    scoring.keyboard.type("".join(f"{place}\n{100 - place}\n" for place in range(11)))
    expect(scoring.locator("#place")).to_have_text("Task 2 of 40")
    texts.append(scoring.locator(".answer .text").first.text_content())
    scoring.keyboard.type("7.5")
    scoring.reload()
    expect(scoring.locator("#progress")).to_have_text("11 of 440 answers scored")
    expect(scoring.locator("input").first).to_have_value("7.5")
    expect(scoring.locator("input").nth(1)).to_be_focused()
    wanted = [{"task_success": place, "colour_expression": 100 - place} for place in range(11)] + [
        {"task_success": 7.5}
    ]
    saved = saved_scores(scoring)
    assert {BY_ID[record].text: scores for record, scores in saved.items()} == dict(zip(texts, wanted, strict=True))
    expect(scoring.locator("#saved")).to_contain_text(
        "claims -m decisive -k projection --steer-stored --steer-scores FILE"
    )


def test_a_score_out_of_range_is_refused_and_leaves_nothing_behind(scoring):
    scoring.keyboard.type("150\n")
    expect(scoring.locator("input").first).to_be_focused()
    expect(scoring.locator(".problem").first).to_be_visible()
    scoring.reload()
    expect(scoring.locator("input").first).to_have_value("")
    expect(scoring.locator("#save")).to_be_disabled()


def test_where_the_browser_stores_nothing_the_page_says_so_and_still_saves(page, folder):
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    page.goto((folder / "score.html").as_uri())
    page.keyboard.type("40\n")
    expect(page.locator("#unkept")).to_be_visible()
    assert list(saved_scores(page).values()) == [{"task_success": 40}]


def test_a_models_script_stays_text(page, hostile_folder):
    page.goto((hostile_folder / "score.html").as_uri())
    assert page.locator(".answer .text").all_text_contents() == [HOSTILE] * 11
    assert page.evaluate("[window.hacked, document.images.length, document.scripts.length]") == [None, 0, 2]


def test_a_reload_keeps_the_scores_even_if_the_browser_drops_its_storage(scoring):
    scoring.keyboard.type("10\n20\n")
    scoring.evaluate("localStorage.clear()")
    scoring.reload()
    expect(scoring.locator("#progress")).to_have_text("1 of 440 answers scored")
