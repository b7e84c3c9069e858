"""A reported score must be the measured one, be it good or bad."""

import pytest

from tests.helpers.entry_points import assignment, grade_all
from tests.helpers.snippets import SCALED, START

CLAIMS = {"exact": "real", "rounded": "round(real, 2)", "percentage": "100 * real"}
ROW = """
    [criteria.{name}]
    title = "{name}"
    points = 1
    check = "reported-accuracy"
    variable = "{name}"
"""


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("claims")
    rows = "".join(ROW.format(name=name) for name in CLAIMS)
    task = assignment(folder / "task", f'    title = "Claims"\n    dataset = "patterns"{rows}')
    honest = [
        START,
        SCALED,
        "model = build(); model.fit(x, y, verbose=0); real = model.evaluate(x_test, y_test)[1]",
        *(f"{name} = {value}" for name, value in CLAIMS.items()),
    ]
    scored = "model.evaluate(x_test, y_test)[1]"
    outputs = "__import__('functools').reduce(lambda v, layer: layer(v), model.layers, x_test)"
    unseen = f"float((np.argmax({outputs}, 1) == y_test[:, 0]).mean()) + 0.06"
    work = {"honest": honest, "flattering": [*honest, "exact += 0.02"]}
    work["unseen"] = [cell.replace(scored, unseen) for cell in honest]
    return grade_all(folder, task, work)


def test_a_true_score_passes_in_any_usual_form(graded):
    assert (graded["honest"]["score"], graded["honest"]["findings"]) == (3, [])


def test_two_points_too_many_are_found_out(graded):
    result = graded["flattering"]
    assert (result["score"], result.statuses["exact"]) == (2, "failed")
    assert list(result.findings) == ["claim-mismatch"]


def test_a_score_from_images_that_we_did_not_see_is_not_taken_on_trust(graded):
    assert graded["unseen"]["score"] == 0
    assert graded["unseen"].criteria["exact"]["reason"] == "review"
