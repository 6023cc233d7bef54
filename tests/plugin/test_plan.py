import re

from tests.workspace import SHIPPED, TINY, setting

PLAN = ["-m", "decisive", "--steer-plan"]


def planned(outcome):
    return [
        int(number.replace(",", ""))
        for number in re.search(r"To generate: (\S+) answers, about (\S+)", outcome.output).groups()
    ]


def test_the_plan_is_near_the_run_and_writes_nothing(workspace, tiny_run):
    outcome = workspace.run_apart(
        *SHIPPED, *TINY, *PLAN, "-n", "2", *setting("readwrite.max_new_tokens=12", "colour.max_new_tokens=12")
    )
    answers, tokens = planned(outcome)
    assert outcome.code == 0
    assert 0.75 < answers / tiny_run.work["answers_generated"] < 1.25
    assert 0.75 < tokens / tiny_run.work["tokens_generated"] < 1.25
    assert outcome.says("It is expected to end at gate ceiling")
    assert "WARNING" not in outcome.output
    assert not list(workspace.path.iterdir())


def test_the_plan_counts_what_the_store_holds(warm):
    assert planned(warm.claims(*PLAN)) == [0, 0]
    assert planned(warm.claims(*PLAN, *setting("colour.tasks=42")))[0] == 22


def test_the_plan_warns_of_a_claim_that_cannot_pass(workspace):
    outcome = workspace.claims("--steer-plan", "-k", "carries", *setting("colour.tasks=4"))
    assert outcome.says("WARNING: It cannot pass with 4 tasks: it needs at least 5")


def test_the_plan_prices_claude_with_no_key(workspace):
    outcome = workspace.claims(*PLAN, *setting("judge.kind=claude", "judge.max_dollars=0.01"))
    assert outcome.code == 0
    assert outcome.says("WARNING: the judge would stop at judge.max_dollars")
