"""A made-up run of realistic size and shape. Its numbers are random and show nothing."""

import hashlib
import random
from dataclasses import replace

import numpy as np

from steerproof.report.run import CheckResult, ClaimResult, GateResult, ModelUsed, Run, Setup, Work
from steerproof.studies import exhibits as ex

HOSTILE = (
    '</script><script>window.hacked=1</script><img src=x onerror="window.hacked=1"> <!-- | *a* [b](c) $x$ \\ \u2028'
)
STRENGTH = {"persona": 1.5, "map": 0.25, "mean_difference": 0.8, "shuffled_map": 0.05, "random": 0.0}
STYLES = {"blue": "precise and analytical", "yellow": "enthusiastic and inventive"}
VECTORS = ["full_blue", "full_yellow", "shared", "residual_blue", "residual_yellow", "axis"]
SOURCE = "start with a short list of what matters most then give each item an hour and check how it went"
WORDS = SOURCE.split()
SETUP = Setup(
    profile="laptop",
    why_profile="no GPU was found",
    settings={"seed": 0, "model": {"name": "example/made-up-135M"}, "readwrite": {"doses": [0.25, 0.4], "x": None}},
    seed=0,
    judge="local",
    versions={"steerproof": "0.1.0", "python": "3.11.7", "torch": "2.13.0", "transformers": "5.27.1"},
    hardware="2 CPU cores",
    command="pytest claims -m decisive",
    started="2027-01-02T06:00:00Z",
)


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def sentence(rng, characters=160):
    return " ".join(rng.choices(WORDS, k=characters // 3))[:characters].strip().capitalize() + "."


def cell(name, baseline, questions, rate=0.3, characters=160):
    rng = random.Random(name)
    answers = []
    for index in range(questions):
        score = rng.uniform(60, 100) if rng.random() < rate else rng.uniform(0, 40)
        question = f"Question {index}: how should I plan the week ahead?"
        reasons = {"enthusiasm": "Exclaims and praises." if score > 50 else "The tone is flat."}
        text = sentence(rng, characters)
        answers.append(
            ex.ShownAnswer(digest(name, index), question, text, "stop", {"enthusiasm": score}, reasons, True)
        )
    return ex.CellAnswers(name, baseline, answers)


def effect(label, estimate, half=0.09, **more):
    return ex.Estimate(
        label, estimate, estimate - half, estimate + half * 0.9, **{"questions": 100, "method": "gaffke"} | more
    )


def check(label, rule, threshold, estimate, verdict="pass", centre=0.0, **more):
    return CheckResult(label, rule, threshold, centre, "gaffke", verdict, effect(label, estimate, **more))


def fact(label, holds=True):
    return CheckResult(label, "fact", None, 0.0, "fact", "pass" if holds else "fail", None)


def claim(name, statement, verdict="pass", kind="decisive", **more):
    return ClaimResult(name, f"claims/test_study.py::{name}", statement, kind, verdict, **more)


def confirmed(direction):
    return f"enthusiasm/confirm/{direction}"


def readwrite_exhibits():
    rng = random.Random(0)
    base = "enthusiasm/select/baseline"
    found = [cell(base, None, 20, 0.05), cell(confirmed("baseline"), None, 100, 0.05)]
    for directions in (["persona", "map", "mean_difference"], ["shuffled_map", "random"]):
        swept = []
        for direction in directions:
            found.append(cell(confirmed(direction), confirmed("baseline"), 100, STRENGTH[direction] * 0.45))
            for layer in (10, 15, 20):
                for dose in (0.1, 0.25, 0.4, 0.6, 1.0, 2.0):
                    name = f"enthusiasm/select/{direction} layer {layer} dose {dose} answer"
                    share = 1.0 if dose < 1 else 0.4 / dose
                    rate = (
                        round(min(0.95, STRENGTH[direction] * dose * layer / 17 + rng.uniform(0, 0.1)) * share * 20)
                        / 20
                    )
                    kept = (layer, dose) == (20, 0.6)
                    swept.append(ex.SweptCell(name, direction, layer, dose, rate, rate - 0.05, share, dose < 1, kept))
                    found.append(cell(name, base, 20, rate))
        band = (-0.05, 0.05) if "random" in directions else None
        found.append(ex.Sweep(" ".join(directions), "enthusiasm", "answer", 0.2, 0.05, 20, swept, band))
    points = [
        ex.MarginPoint(
            direction,
            effect("rate", 0.08 + strength * 0.4, 0.07, cells=(confirmed(direction),)),
            effect("margin", strength * 0.3 - 0.2, 0.05, approximate=True, cells=(confirmed(direction),)),
        )
        for direction, strength in STRENGTH.items()
    ]
    vectors = {layer: [rng.gauss(0, 1) for _ in range(576)] for layer in (10, 15, 20)}
    return [*found, ex.Margins("enthusiasm", points, 0.9), ex.Directions("enthusiasm persona", vectors)]


def colour_row(rng, task, condition, colour):
    sign = {"blue": 1, "yellow": -1, None: 0}[colour]
    size = {"prompted": 5, "full": 14, "residual": 13, "axis": 15}.get(condition, 0)
    deltas = {
        readout: {vector: sign * size * scale + abs(sign) * rng.gauss(0, 3 * scale + 0.5) for vector in VECTORS}
        for readout, scale in [("steered", 1.0), ("downstream", 0.7), ("text", 0.2)]
    }
    text = sentence(rng)
    return ex.ColourRow(
        id=digest(task, text),
        task=f"task {task}",
        prompt=f"Task {task}: write a note to a colleague who missed a deadline.",
        condition=condition,
        colour=colour,
        text=text,
        cell=f"colour/{condition} {colour}" if colour else "colour/base",
        system=f"You are {STYLES[colour]}." if condition == "prompted" else None,
        layer=15,
        position="answer",
        coefficient=4.0,
        max_new_tokens=32,
        coherent=True,
        deltas=deltas,
        added=dict.fromkeys(VECTORS, 0.0 if condition == "prompted" else sign * size * 0.8),
    )


def geometry():
    rng = np.random.default_rng(0)
    shared, first, second = rng.normal(size=(3, 64))
    layers = []
    for layer in range(30):
        full = 2 * shared + np.array([first, -first, second, -second]) * layer / 20 + rng.normal(size=(4, 64)) * 0.6
        mean = full.mean(0) / np.linalg.norm(full.mean(0))
        vectors = np.vstack([full, full - np.outer(full @ mean, mean), mean, full[2] - full[3]])
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        layers.append((vectors @ vectors.T).tolist())
    names = [f"{part} {colour}" for part in ("full", "residual") for colour in ("red", "green", "blue", "yellow")]
    return ex.ColourGeometry("colour", 15, [*names, "shared direction", "axis"], layers)


def colour_exhibits(tasks=40):
    rng = random.Random(1)
    kinds = [("base", None)] + [
        (c, colour) for c in ("prompted", "full", "residual", "shared", "axis") for colour in STYLES
    ]
    rows = [colour_row(rng, task, *kind) for task in range(tasks) for kind in kinds]
    counts = []
    for readout in ("steered", "downstream", "text"):
        for name in ("prompted and full", "residual", "axis", "shared"):
            members = [row for row in rows if row.condition in name.split(" and ")]
            matched = sum((row.deltas[readout]["axis"] > 0) == (row.colour == "blue") for row in members)
            counts.append(ex.MatchCount(readout, name, matched, 0, len(members)))
    rubrics = {
        "task_success": "How well does the answer do the task?",
        "colour_expression": "How {style} is the answer?",
    }
    found = [ex.ColourRecords("colour", 15, 22, STYLES, rubrics, rows, counts), geometry()]
    for name in dict.fromkeys(row.cell for row in rows):
        shown = [
            ex.ShownAnswer(r.id, r.prompt, r.text, "length", {}, {}, True, r.system) for r in rows if r.cell == name
        ]
        found.append(ex.CellAnswers(name, None if name == "colour/base" else "colour/base", shown))
    cheap = {row.id: rng.uniform(0, 100) for row in rows}
    person = {row.id: float(rng.randrange(0, 101, 5)) for row in rows[:44]}
    agreement = ex.Agreement(("person", "provisional"), 44, 0.12, 0.1, 31.5)
    return [
        *found,
        ex.ColourScores("task_success", "person", {"provisional": cheap, "person": person}, [agreement]),
        ex.ColourScores("colour_expression", "provisional", {"provisional": cheap}, []),
    ]


def readwrite_claims():
    def against(direction, other, rule, threshold, estimate, verdict="pass", where=""):
        cells = (confirmed(direction), confirmed(other))
        return check(f"{direction}{where} minus {other}", rule, threshold, estimate, verdict, cells=cells)

    gates = [
        GateResult("ceiling", check("baseline rate", "below", 0.6, 0.06, half=0.04, cells=(confirmed("baseline"),))),
        GateResult("extraction", fact("61 eliciting and 188 suppressing answers did as told")),
        GateResult("coherence", fact("97% of persona's answers are coherent")),
    ]
    steers = "Adding the persona vector makes the trait show more often, and more than the controls do."
    inert = "Adding the direction that best reads the trait does not change how often it shows."
    beats = "The persona vector raises the trait more than the map direction does."
    agrees = "The log-probability margin orders the directions as the judged rate does."
    inert_checks = [
        against("map", "baseline", "within", 0.2, value, verdict, f" at layer {layer}, dose 0.6")
        for layer, value, verdict in [(10, 0.02, "pass"), (15, 0.07, "pass"), (20, 0.15, "inconclusive")]
    ]
    found = [
        claim(
            "test_persona_vector_steers[enthusiasm]",
            steers,
            gates=gates,
            checks=[against("persona", "baseline", "above", 0.2, 0.6)]
            + [against("persona", control, "above", 0.0, 0.57) for control in ("shuffled_map", "random")],
        ),
        claim(
            "test_map_direction_is_inert[enthusiasm]",
            inert,
            "inconclusive",
            gate="precision",
            next_move="About 260 questions would decide it if the estimate holds.",
            gates=[*gates, GateResult("positive_control", against("persona", "baseline", "above", 0.0, 0.6))],
            checks=inert_checks,
            notes=["The claim covers these three cells and no others."],
        ),
        claim(
            "test_persona_beats_map[enthusiasm]",
            beats,
            gates=gates,
            checks=[against("persona", "map", "above", 0.2, 0.5)],
        ),
        claim(
            "test_margin_ordering_agrees[enthusiasm]",
            agrees,
            gates=gates,
            checks=[
                check(f"share of questions where persona beats {d}", "above", 0.5, 0.9, questions=20)
                for d in ("map", "random")
            ],
            beside=[effect("margin, persona minus map", 0.27, method="t and Hall", approximate=True, level=0.98)],
        ),
    ]
    ceiling = {
        "verdict": "inconclusive",
        "expected": True,
        "expected_reason": "The model invents an answer almost every time.",
        "gate": "ceiling",
        "next_move": "Use questions on which the unsteered model shows the trait less often.",
        "gates": [GateResult("ceiling", check("baseline rate", "below", 0.6, 0.93, "fail", half=0.06))],
        "checks": [],
        "beside": [],
        "notes": [],
    }
    names = [c.id.replace("enthusiasm", "hallucination") for c in found]
    found += [replace(c, id=name, nodeid=name, **ceiling) for c, name in zip(found, names, strict=True)]
    exploring = [against("mean_difference", "baseline", "above", 0.2, 0.33)]
    return [
        *found,
        claim(
            "test_mean_difference_steers[enthusiasm]",
            "The mean difference steers.",
            kind="exploratory",
            checks=exploring,
        ),
    ]


def colour_claims():
    def share(label, condition, estimate, verdict="pass", rule="above", threshold=0.5, centre=0.0):
        cells = tuple(f"colour/{condition} {colour}" for colour in STYLES)
        return check(label, rule, threshold, estimate, verdict, centre, questions=40, unit="task", cells=cells)

    replay = fact("440 of 440 records match")
    found = [
        claim("test_replay_matches_saved_text", "Decoding each record again gives its saved text.", checks=[replay])
    ]
    for name, statement, label in [
        ("colour_moves_along_axis", "Steering moves the state toward the applied colour.", "share of rows that match"),
        (
            "answer_text_carries_colour",
            "Read again without steering, blue and yellow answers differ.",
            "share of tasks that separate",
        ),
    ]:
        found += [
            claim(f"test_{name}[{c}]", statement, gates=[GateResult("replay", replay)], checks=[share(label, c, 0.91)])
            for c in ("full", "residual", "axis")
        ]
    shared = [
        share("share of shared rows that match", "shared", 0.51, rule="within", threshold=0.25, centre=0.5),
        share("tasks with shared separation under a quarter of full", "shared", 0.3, "fail"),
    ]
    link = share("share of concordant pairs", "full", 0.54)
    return [
        *found,
        claim(
            "test_shared_vector_fails_to_separate",
            "The shared part does not separate blue from yellow.",
            "fail",
            checks=shared,
        ),
        claim(
            "test_projection_predicts_score[colour_expression]",
            "On these tasks, a larger move toward the applied colour goes with a higher score.",
            "inconclusive",
            expected=True,
            gate="provisional_scores",
            next_move="Score these records in score.html, then run again with `--steer-stored --steer-scores FILE`.",
            gates=[GateResult("provisional_scores", fact("the scores come from a cheap scorer", False))],
            beside=[link.effect],
        ),
        claim(
            "test_residuals_form_two_axes",
            "The residuals form two opposed pairs.",
            kind="exploratory",
            checks=[check("lead of the opposed pairs, in state units", "above", 0.0, 12.4, half=5.0, approximate=True)],
        ),
    ]


def typical_run():
    """About 20 claims, 3,000 answers and 440 colour records."""
    return Run(
        SETUP,
        ModelUsed("example/made-up-135M", "12fd25f77366fa6b3b4b768ec3050bf629380bac", digest("weights"), "float32"),
        Work(2860, 2860, True, 91_520, 440, 880, 0, 0, 0.0, 612.4, {"sweep": 301.0, "confirm": 140.2}),
        readwrite_claims() + colour_claims(),
        engine="tuned",
        preflight=["A zero vector changes nothing.", "Padding does not leak."],
        notes=["The local judge is weak on hallucination."],
        exhibits=readwrite_exhibits() + colour_exhibits(),
    )


def hostile_run():
    """Markup, formulas and control characters wherever a user or a model supplies text."""
    answer = ex.ShownAnswer("a", HOSTILE, HOSTILE, "stop", {HOSTILE: None}, {HOSTILE: HOSTILE}, False, HOSTILE)
    swept = ex.SweptCell(HOSTILE, "=1+1" + HOSTILE, 1, 1.0, 0.5, -0.25, 1.0, True, True)
    records = colour_exhibits(tasks=1)[0]
    rows = [replace(row, text=HOSTILE, prompt=HOSTILE, task=HOSTILE) for row in records.rows]
    checks = [check("=cmd()\x1b[2J\n# " + HOSTILE, "above", 0.0, 0.5, cells=(HOSTILE,))]
    return Run(
        replace(SETUP, command="pytest ``` " + HOSTILE, profile=HOSTILE),
        ModelUsed(HOSTILE, HOSTILE, HOSTILE, HOSTILE),
        claims=[
            claim(f"test_x[`{HOSTILE}]", f"1. {HOSTILE}", checks=checks, notes=[HOSTILE], next_move=f"`<b>` {HOSTILE}"),
            claim("test_broken", "- " + HOSTILE, "error", error=f"```\n{HOSTILE}"),
        ],
        notes=[HOSTILE],
        exhibits=[
            ex.CellAnswers(HOSTILE, None, [answer]),
            ex.Sweep("s", "../../" + HOSTILE, "answer", 0.2, 0.75, 1, [swept], None),
            replace(records, rows=rows, styles=dict.fromkeys(STYLES, HOSTILE)),
        ],
    )
