"""Blame follows the exception and what the statement would have done, never its text."""

import pytest

from cnngrader.authoring.loader import load_assignment
from cnngrader.grading.blame import Missing, explain, from_error
from cnngrader.records.evidence import Answer, Case, Cell, Evidence, TrialRun
from tests.grading.records import MINI, error, result, trained

OUT_OF_RANGE = "IndexError", "list index out of range"


def blamed(failure, **fields):
    cause = from_error(trained(errors=[failure], **fields), MINI, failure)
    return "student" if isinstance(cause, Missing) else cause.reason


@pytest.mark.parametrize(
    ("failure", "culprit"),
    [
        (error(*OUT_OF_RANGE, "use(cards[0])", would_use_gpu=True), "grader"),
        (error("AssertionError", "", "assert cards()", would_use_gpu=True), "grader"),
        (error("SystemError", "GPU device not found"), "grader"),
        (error(*OUT_OF_RANGE, "sizes[3]  # fits on my GPU"), "student"),
        (error("IndexError", "index 9 is out of bounds for axis 0", would_use_gpu=True), "student"),
        (error("TypeError", "bad argument", would_use_gpu=True), "student"),
    ],
)
def test_a_missing_gpu_is_the_graders_trouble(failure, culprit):
    assert blamed(failure) == culprit
    assert blamed(failure, device="Tesla T4") == "student"


def test_keras_2_code_is_known_by_its_error_and_not_by_its_text():
    quoting = "load(path)  # was: No such file in ~/.keras/datasets/, KeyError: 'acc'"
    lacking = error("FileNotFoundError", "No such file: 'x.npy'", quoting, needs_outside=True)
    old = error("FileNotFoundError", "No such file: '/.keras/datasets/a'", needs_outside=True)
    assert (blamed(lacking), blamed(old)) == ("review", "student")
    assert ["Keras 2" in explain(each, trained()) for each in (lacking, old)] == [False, True]


@pytest.mark.parametrize(
    ("outcome", "is_listed"),
    [
        ({"raised": "ZeroDivisionError: division by zero"}, True),
        ({"returned": Answer(type_name="str", value="it failed with `x`")}, False),
        ({"returned": Answer(type_name="a failed with `", plain=False)}, False),
    ],
)
def test_points_lost_to_a_crashing_function_are_listed_for_the_instructor(outcome, is_listed):
    shapes = load_assignment("shapes")
    task = shapes.model_copy(update={"criteria": shapes.rows_using("conv_shape_function")})
    tried = task.criteria[0].trial
    trials = {tried.key: TrialRun(cases=[Case(**outcome) for _ in tried.trial.cases])}
    graded = result(Evidence(mode="full", confined=True, wanted={}, trials=trials), task)
    assert (graded.score, bool(graded.review)) == (0, is_listed)


@pytest.mark.parametrize("is_secret", [False, True])
def test_a_function_that_crashes_when_it_is_tried_is_listed_with_the_errors(is_secret):
    shapes = load_assignment("shapes")
    [row] = shapes.rows_using("conv_shape_function")
    task = shapes.model_copy(update={"criteria": [row.model_copy(update={"hidden": is_secret})]})
    case = Case(raised="NameError: name 'w' is not defined", place="in line 2 of code cell 1")
    evidence = Evidence(
        mode="full",
        confined=True,
        wanted={},
        cells=[Cell(kind="code", number=1, source="def conv_output_shape(*given):\n    return w")],
        trials={row.trial.key: TrialRun(cases=[case] * len(row.trial.trial.cases))},
    )
    graded = result(evidence, task)
    told = [(each.statement, len(each.holds_up(graded.criteria))) for each in graded.errors]
    assert told == ([] if is_secret else [("return w", 1)])
    assert is_secret or graded.next_steps[0].startswith("Fix line 2 of code cell 1")


def test_a_package_that_a_library_misses_is_the_graders_lack_if_it_is_a_usual_one():
    lacking = [error("ModuleNotFoundError", f"'{name}>=1' not met") for name in ("wandb", "mine")]
    assert list(map(blamed, lacking)) == ["grader", "student"]
