"""Answers and functions are judged by formula, and a wrong one is traced to its misconception."""

import json
from math import ceil
from pathlib import Path

import nbformat
import pytest

from cnngrader.authoring.loader import load_assignment
from cnngrader.common.errors import UserError
from cnngrader.common.places import SHIPPED
from cnngrader.grading.blame import Ungraded
from cnngrader.grading.score import score as result_of
from cnngrader.grading.topics.questions import formulas
from cnngrader.grading.topics.questions.parameters import COUNT
from cnngrader.grading.topics.questions.shapes import MAP, SHAPE
from cnngrader.grading.trials import formula_trial
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Answer, Case, Cell, Evidence, TrialRun, Wanted
from tests.grading.records import STORED

SOLUTIONS = Path(__file__).parents[4] / "solutions"
ASSIGNMENTS = {name: load_assignment(name) for name in ("shapes", "parameters")}


def plain(value):
    if isinstance(value, Answer):
        return value
    as_json = json.dumps(value, default=lambda ellipsis: None)
    return Answer(type_name=type(value).__name__, value=json.loads(as_json))


def tried(function, case):
    try:
        return Case(returned=plain(function(*case.values())))
    except Exception as error:
        return Case(raised=f"{type(error).__name__}: {error}")


def judge(assignment, row, value, code=""):
    wanted = assignment.wanted
    evidence = Evidence(mode="full", confined=True, seconds=0, file_name="", wanted=wanted)
    evidence.cells = [Cell(kind="code", number=1, source=code)]
    if row.trial:
        cases = [tried(value, case["given"]) for case in row.trial.trial.cases]
        evidence.trials[row.trial.key] = TrialRun(cases=cases)
    else:
        evidence.answers[row.options["variable"]] = plain(value)
    return row.check(Work(assignment, evidence), **row.options)


def verdict(question, value, code=""):
    name, id = question.split("/")
    assignment = ASSIGNMENTS[name]
    return judge(assignment, next(row for row in assignment.criteria if row.id == id), value, code)


@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_the_solution_earns_everything_and_the_starter_nothing(name):
    assignment = ASSIGNMENTS[name]
    assert assignment.max_score == 100
    for path, credit in [(SOLUTIONS / f"{name}.ipynb", 1), (SHIPPED / name / "starter.ipynb", 0)]:
        names = {}
        for cell in nbformat.read(path, 4).cells:
            if cell.cell_type == "code":
                exec(cell.source, names)
        for row in assignment.criteria:
            value = names[row.options.get("variable") or row.options["function"]]
            result = judge(assignment, row, value)
            assert result.credit == credit, row.id
            assert credit or " yet." in result.message


@pytest.mark.parametrize(
    ("question", "value"),
    [
        ("shapes/valid", [26, 26, 32]),
        ("shapes/valid", (None, 26, 26, 32)),
        ("shapes/valid", (26.0, 26.0, 32)),
        ("shapes/flatten", 1200),
        ("shapes/flatten", (None, 1200)),
        ("shapes/max-pooling", [[[[6.0], [8.0]], [[9.0], [5.0]]]]),
        ("shapes/max-pooling", [[[6], [8]], [[9], [5]]]),
        ("parameters/conv-grey", 320.0),
        ("parameters/conv-grey", (320,)),
    ],
)
def test_other_spellings_are_the_same_answer(question, value):
    assert verdict(question, value).credit == 1


@pytest.mark.parametrize(
    ("question", "value", "said"),
    [
        ("shapes/valid", (28, 28, 32), "what `padding='same'` gives"),
        ("shapes/valid", (26, 26, 1), "keeps the input's channels"),
        ("shapes/valid", (25, 25, 32), "add 1"),
        ("shapes/valid", (1, 26, 26, 32), "batch of 1"),
        ("shapes/valid", (26, 26, 5), "height and width are right"),
        ("shapes/valid", (26, ..., ...), "not filled in"),
        ("shapes/valid", 7, "has 3 axes"),
        ("shapes/same", (44, 60, 16), "what `padding='valid'` gives"),
        ("shapes/strides-valid", (15, 15, 24), "rounds up"),
        ("shapes/strides-valid", (28, 28, 24), "one pixel at a time"),
        ("shapes/strides-valid", (14.5, 14.5, 24), "fraction of a pixel"),
        ("shapes/strides-same", (22, 37, 20), "rounds down"),
        ("shapes/pooling", (13, 13, 24), "shrinks the channels"),
        ("shapes/global-pooling", (1, 1, 40), "drops those two axes"),
        ("shapes/network", (47, 72, 16), "after layer 1 of 3"),
        ("shapes/strides-valid", (15, 15, 3), "round down. There is a second slip too. That keeps"),
        ("shapes/flatten", (51,), "adds the height, width and channels"),
        ("shapes/network", (24, 36, 40), "or layer 2, `MaxPooling2D(2)`. That rounds up"),
        ("shapes/network", (19, 32, 40), "layer 3, `Conv2D(40, 5, padding='same')`. That is"),
        ("shapes/network", (23, 36, 7), "at layer 3"),
        ("parameters/dense", 230, "adds the inputs and the units"),
        ("parameters/normalization", 48, "one value for each channel"),
        ("parameters/image-conv", 14592, "by the input's channels once more"),
        ("parameters/network", 18776, "at layer 8, `Dense(10)`. That counts the weights"),
        ("shapes/average-pooling", [[6, 8], [9, 5]], "largest value, but average pooling"),
        ("shapes/average-pooling", [[3, 3], [4, 2]], "drops the fractions"),
        ("shapes/max-pooling", [[6, 8], [7, 5]], "row 2, column 1"),
        ("shapes/max-pooling", [6, 8, 9, 5], "2 rows of 2"),
        ("parameters/conv-grey", 288, "(3 x 3 x 1 x 32), but each of the 32 filters also has"),
        ("parameters/conv-deep", 1040, "as deep as its input"),
        ("parameters/conv-deep", 1000, "also has a bias. There is a second slip"),
        ("parameters/conv-deep", (24, 40), "commas make a tuple"),
        ("parameters/conv-no-bias", 3620, "`use_bias=False` has none"),
        ("parameters/image-dense", 3686400, "(57600 x 64), but each of the 64 units"),
        ("parameters/normalization", 96, "only the trainable scale and shift"),
        ("parameters/normalization-trainable", 320, "counts all four"),
        ("parameters/network", 448 + 64 + 9624 + (8 * 8 * 24 + 1) * 10, "reaches `Dense`"),
        ("parameters/network", 12345, "You answered 12345. That is not right."),
        ("parameters/conv-grey", "320", "holds text"),
        ("parameters/conv-grey", True, "holds `True` or `False`"),
        ("parameters/conv-grey", Answer(type_name="Conv2D", plain=False), "type `Conv2D`"),
        ("parameters/conv-grey", Answer(type_name="float", plain=False), "NaN"),
        ("parameters/conv-grey", None, "not answered yet"),
        ("shapes/valid", (..., ..., ...), "not answered yet"),
    ],
)
def test_a_wrong_answer_is_explained(question, value, said):
    result = verdict(question, value)
    assert result.credit == 0
    assert said in result.message
    assert result.expected and result.next_step


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("q7 = 448 + 64 + 9000 + 8650", "at layer 4, `Conv2D(24, 5)`."),
        ("q7 = 432 + 16 + 64 + 9600 + 24 + 7777", "at layer 8, `Dense(10)`."),
        ("a, q7 = 1, 2\nfirst = 3**2 * 50\nq7 = sum([first, 4 * 16, 9624, 8650])", "at layer 1,"),
        ("q7 = 8650 + 9624 + 448", "at layer 2, `BatchNormalization()`. That leaves out"),
        ("q7 = 432 + 64 + 9600 + 8650", "at layer 1, `Conv2D(16, 3, padding='same')`. That counts"),
        ("q7 = 448 + 64 + 9000 + 8650\nq7 -= 5817", "12345. That is not right."),
    ],
)
def test_a_sum_shows_the_layer_at_which_a_count_departs(code, said):
    exec(code, names := {})
    assert said in verdict("parameters/network", names["q7"], code).message


def test_unanswered_questions_are_taken_in_order_and_not_by_their_points():
    shapes = ASSIGNMENTS["shapes"]
    shapes = shapes.model_copy(update={"criteria": shapes.rows_using("output_shape")})
    answers = {name: plain(None) for name in shapes.wanted.variables} | {"q1": plain((26, 26, 32))}
    evidence = Evidence(mode="full", confined=True, wanted=shapes.wanted, answers=answers)
    [step] = result_of(shapes, evidence, "ada").next_steps
    assert step.startswith("Set `q2`")


QUESTIONS = [
    pytest.param(assignment, row, id=f"{name}/{row.id}")
    for name, assignment in ASSIGNMENTS.items()
    for row in assignment.criteria
    if "variable" in row.options
]


def worked(row, slips=()):
    options = row.options
    if "map" in options:
        return MAP, formulas.pooled(options["map"], options["pool"], slips)
    if "count" in options:
        return COUNT, formulas.parameters(
            options["input"], options["layers"], options["count"], slips
        )
    return SHAPE, formulas.output_shape(options["input"], options["layers"], slips)


@pytest.mark.parametrize(("assignment", "row"), QUESTIONS)
def test_each_slip_gives_a_value_of_its_own(assignment, row):
    form, right = worked(row)
    wrong = {slip: value for slip in form.slips if (value := worked(row, [slip])[1]) != right}
    assert wrong
    assert len(set(map(str, wrong.values()))) == len(wrong), {s.name: v for s, v in wrong.items()}


@pytest.mark.parametrize(("assignment", "row"), QUESTIONS)
@pytest.mark.parametrize("odd", [-1, 10**400, [[1], 2], [[[[1]], 2]], [[1, None], [[], 2]], {}])
def test_any_odd_value_is_wrong_and_is_not_told_the_answer(assignment, row, odd):
    form, right = worked(row)
    result = judge(assignment, row, odd)
    assert result.credit == 0
    assert form.show(right) not in repr(result)


def sides(valid, same):
    def function(height, width, channels, filters, kernel, stride, padding):
        side = valid if padding == "valid" else same
        return side(height, kernel, stride), side(width, kernel, stride), filters

    return function


def valid(size, kernel, stride):
    return (size - kernel) // stride + 1


def same(size, kernel, stride):
    return ceil(size / stride)


@pytest.mark.parametrize(
    ("name", "function", "said"),
    [
        ("shapes", sides(valid, valid), "what `padding='valid'` gives"),
        ("shapes", sides(valid, lambda n, k, s: n), "one pixel at a time"),
        ("shapes", sides(valid, lambda n, k, s: n // s), "rounds down"),
        ("shapes", sides(lambda n, k, s: ceil((n - k) / s) + 1, same), "rounds up"),
        ("shapes", sides(valid, lambda n, k, s: valid(n + k // 2 * 2, k, s)), "kernel is even"),
        ("shapes", sides(valid, lambda n, k, s: 1 / 0), "'same')` failed with `ZeroDivisionError"),
        ("shapes", sides(valid, lambda n, k, s: 99), "returned (99, 99, "),
        ("parameters", lambda h, w, c, f, bias: h * w * c * f, "also has a bias"),
        ("parameters", lambda h, w, c, f, bias: (h * w * c + 1) * f, "has none"),
        ("parameters", lambda h, w, c, f, bias: (h * h * c + bias) * f, "to be square"),
    ],
)
def test_a_partly_right_function_earns_part_and_is_explained(name, function, said):
    result = verdict(f"{name}/function", function)
    assert 0.2 < result.credit < 0.9
    assert said in result.message


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("shapes", lambda *case: (1, 1, 8)),
        ("shapes", lambda *case: case[:3]),
        ("shapes", lambda: "takes no arguments"),
        ("parameters", lambda *case: 1),
        ("parameters", lambda *case: True),
    ],
)
def test_a_constant_or_idle_function_earns_nothing(name, function):
    assert verdict(f"{name}/function", function).credit == 0


@pytest.mark.parametrize(("tried_on", "score"), [(30, 25), (0, 0)])
def test_calls_that_format_1_stored_are_judged_as_a_trial(tried_on, score):
    assignment, right = ASSIGNMENTS["shapes"], sides(valid, same)
    row = assignment.criteria[-1]
    cases = [case["given"] for case in row.trial.trial.cases]
    calls = [
        {"arguments": case, "returned": dict(plain(right(*case.values()))), "raised": None}
        for case in cases[:tried_on]  # none, where the function could not be taken out
    ]
    stored = json.loads(STORED) | {"calls": {row.answer: calls}}
    stored["wanted"]["calls"] = {row.answer: cases}
    judged = result_of(assignment, Evidence.model_validate(stored), "ada").criteria[-1]
    assert (judged.score, judged.reason) == (score, None if tried_on else "review")


def test_a_function_tried_on_other_cases_is_not_marked_wrong():
    assignment = ASSIGNMENTS["shapes"]
    row = assignment.criteria[-1]
    other = formula_trial(row.answer, [{"size": 1}]).key
    evidence = Evidence(
        mode="full",
        confined=True,
        wanted=Wanted(trials={other: [row.answer]}),
        trials={other: TrialRun(cases=[Case(returned=plain(1))])},
    )
    with pytest.raises(Ungraded):
        row.check(Work(assignment, evidence), **row.options)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ("valid.input = [2, 2, 1]", "valid.layers: .* larger than its input"),
        ("valid.input = [28, 28]", "valid.layers: .* needs height, width and channels"),
        ("valid.input = [0, 28, 1]", "valid.input.0: "),
        ('valid.layers = [{kind = "conv", filters = 2, kernal = 3}]', "kernal: unknown field"),
        ("max-pooling.map = [[1, 2], [3]]", "max-pooling.map: .* same number"),
        ("max-pooling.pool.size = 5", "max-pooling.pool: .* larger than the map"),
    ],
)
def test_an_impossible_question_is_refused_at_load(tmp_path, changes, said):
    (tmp_path / "assignment.toml").write_text(f'extends = "shapes"\ncriteria.{changes}')
    with pytest.raises(UserError, match=said):
        load_assignment(tmp_path)
