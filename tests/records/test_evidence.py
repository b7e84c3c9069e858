"""Whatever a child writes is refused or scored. It never breaks the grader."""

import json
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from cnngrader.authoring.loader import load_assignment
from cnngrader.grading.score import score
from cnngrader.records.evidence import Error, Evidence
from cnngrader.reports.html import render_html
from cnngrader.reports.markdown import render_markdown

STORED = Path(__file__).parents[1] / "helpers" / "evidence-format-1.json"
ACCURACY = 0.2312
MINI = load_assignment("overfitting-mini")
VALUES = st.one_of(
    st.none(),
    st.booleans(),
    st.sampled_from(
        [0, 1, 2, 7, -1, 10**15, 10**30, 0.5, 1e308, float("nan"), [], {}, [0], [None]]
    ),
    st.text(max_size=5),
)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 3)):
            yield from places(value[key], (*path, key))


# The grader itself writes the rest.
PLACES = [
    path
    for path in places(json.loads(STORED.read_bytes()))
    if path[:1]
    in [
        (name,)
        for name in ("errors", "models", "fits", "feeds", "evaluations", "roles", "augmenters")
    ]
    and not {"confusion", "mistakes", "served_test_accuracy"} & set(path)
]


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_evidence_of_format_1_opens_whole_and_scores_as_it_did():
    evidence = Evidence.model_validate_json(STORED.read_bytes())
    stored, opened = json.loads(STORED.read_bytes()), evidence.model_dump(mode="json")
    del stored["format"], stored["backend"]  # and so for what nothing ever read:
    for feed in stored["feeds"]:
        del feed["augmenter"]
    del stored["calls"], stored["wanted"]["calls"]  # which become trials
    assert holds(opened, stored)
    assert Evidence.model_validate(opened) == evidence
    result = score(MINI, evidence, "ada")
    assert (result.status, result.metrics.accuracy) == ("graded", ACCURACY)
    assert [finding.id for finding in result.findings] == ["test-set-as-validation", "underfitting"]


def test_a_changed_rubric_regrades_from_evidence_alone():
    evidence = Evidence.model_validate_json(STORED.read_bytes())
    accuracy = next(row for row in MINI.criteria if row.id == "accuracy")

    def points(**options):
        row = accuracy.model_copy(update={"options": accuracy.options | options, "requires": []})
        return score(MINI.model_copy(update={"criteria": [row]}), evidence, "ada").score

    assert points(floor=0.1, target=ACCURACY + 0.01) == 30  # within the tolerance
    assert points(floor=ACCURACY - 0.1, target=ACCURACY + 0.11) == 15
    assert points(floor=ACCURACY) == 0


def test_a_later_fit_that_ends_the_kernel_does_not_displace_a_trained_model():
    evidence = Evidence.model_validate_json(STORED.read_bytes())
    untrained = {"cell": 9, "fits": [len(evidence.fits)]}
    evidence.models.append(evidence.models[0].model_copy(update=untrained))
    ended = {"cell": 9, "ending": "error", "epoch_steps": [], "history": {}}
    evidence.fits.append(evidence.fits[0].model_copy(update=ended))
    blank = dict.fromkeys(["statement", "kind", "message", "traceback"], "")
    evidence.errors.append(Error(cell=9, line=1, halt="memory", would_train=True, **blank))
    result = score(MINI, evidence, "ada")
    assert (result.models[0].graded, result.models[-1].graded) == (True, False)
    del evidence.models[:-1], evidence.evaluations[:]
    assert "The run stopped" in score(MINI, evidence, "ada").criteria[4].message


def test_a_rubric_that_asks_for_uncollected_evidence_is_ungraded():
    evidence = Evidence.model_validate_json(STORED.read_bytes())
    result = score(load_assignment("shapes"), evidence, "ada")
    assert (result.status, {row.reason for row in result.criteria}) == ("incomplete", {"grader"})


@settings(derandomize=True, deadline=None, max_examples=600)
@given(path=st.sampled_from(PLACES), value=VALUES)
@example(path=("feeds", 0, "content", "sampled"), value=0)
@example(path=("data", "sealed_size"), value=0)
def test_damaged_evidence_is_refused_or_scored_and_reported(path, value):
    record = parent = json.loads(STORED.read_bytes())
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    try:
        evidence = Evidence.model_validate_json(json.dumps(record))
    except ValidationError:
        return
    result = score(MINI, evidence, "ada")
    assert 0 <= result.score <= result.max_score == 100
    assert (result.status == "graded") == all(row.status != "ungraded" for row in result.criteria)
    assert result.title in render_html(result)
    assert render_markdown(result)


def test_a_record_that_points_nowhere_is_refused():
    record = json.loads(STORED.read_bytes())
    record["models"][0]["fits"] = [5]
    with pytest.raises(ValidationError, match="does not exist"):
        Evidence.model_validate(record)


@pytest.mark.parametrize(
    ("training", "sealed", "finding"),
    [
        (99, 73, "overfitting"),
        (87, 79, "overfitting"),
        (72, 64, "underfitting"),
        (61, 66, "underfitting"),
        (86, 83, None),
        (92, 85, None),
    ],
)
def test_a_model_short_of_its_target_is_told_why(training, sealed, finding):
    evidence = Evidence.model_validate_json(STORED.read_bytes())
    measured = evidence.models[0].examination
    measured.training_accuracy, measured.served_test_accuracy = training / 100, None
    measured.confusion = [[sealed, 100 - sealed], [0, 0]]
    found = {each.id for each in score(MINI, evidence, "ada").findings}
    assert found - {"test-set-as-validation"} == {finding} - {None}


@pytest.mark.parametrize(
    ("momentum", "finding"), [(0.99, "batch-statistics-lag"), (0.9, "overfitting")]
)
def test_a_gap_from_moving_averages_is_not_called_overfitting(momentum, finding):
    evidence = Evidence.model_validate_json(STORED.read_bytes())
    evidence.fits[0].epoch_steps = [24] * 10
    measured = evidence.models[0].examination
    measured.training_accuracy = 0.64
    measured.network.having("batch-normalization")[0].settings["momentum"] = momentum
    found = {each.id for each in score(MINI, evidence, "ada").findings}
    assert found == {"test-set-as-validation", finding}
