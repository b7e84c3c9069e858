"""A written answer reaches the instructor whole, and without the starter's own words."""

import pytest

from cnngrader.grading.topics.written import answer_under
from tests.helpers.entry_points import Markdown, assignment, grade_all, notebook

PROMPT = "## 5. Conclusion\n\nDid it help? Say how\nyou know.\n\n*Write your answer here.*"
AFTER = "## Get your feedback\n\nRun the grader."
ANSWER = "It did not help."


def blocks(*cells):
    return [cell if isinstance(cell, tuple) else ("markdown", cell) for cell in cells]


def extracted(*cells):
    return answer_under("Conclusion", blocks("# Title\nIntro.", *cells), blocks(PROMPT, AFTER))


@pytest.mark.parametrize(
    "cells",
    [
        [PROMPT.replace("*Write your answer here.*", ANSWER)],
        [f"{PROMPT} {ANSWER}"],
        [PROMPT, ANSWER],
        [PROMPT.replace("how\nyou", "how you"), ("code", "plot()  # why"), ANSWER],
        [f"{PROMPT}\n{ANSWER}".replace("\n", "\r\n")],
        [PROMPT, ("code", f"# {ANSWER}")],
        [PROMPT, PROMPT.replace("*Write your answer here.*", ANSWER)],
        [f"# CONCLUSIONS\n{ANSWER}\n# Appendix\nOther things."],
        [f"###Conclusion:\n{ANSWER}"],
        [f"## Step 7: Conclusion\n{ANSWER}"],
        [f"## Results and conclusions\n{ANSWER}"],
        [f"**Conclusion**\n\n{ANSWER}"],
        [f"**Conclusion:** {ANSWER}"],
        [f"Conclusion\n---\n{ANSWER}"],
        [f"<h2><b>Conclusion</b></h2>\n{ANSWER}"],
        ["## Towards a conclusion\nNot yet.", PROMPT, ANSWER],
    ],
)
def test_the_answer_is_found_however_it_was_typed(cells):
    assert extracted(*cells, AFTER) == ANSWER


@pytest.mark.parametrize(
    "text",
    [
        f"{ANSWER}\n\n### Why\n\nToo few epochs.",
        f"{ANSWER}\n\n```\n# a comment\n```\n\nToo few epochs.",
        f"# My answer\n\n{ANSWER}",
        f"{ANSWER}\n\n**Why**\n\nNote: too few epochs.",
    ],
)
def test_the_students_own_structure_is_kept(text):
    assert extracted("## Conclusion", text, AFTER) == text


@pytest.mark.parametrize("cells", [[PROMPT], ["## Conclusion"], ["In conclusion, it helped."]])
def test_no_answer_is_empty(cells):
    assert extracted(*cells, AFTER) == ""


def test_numbered_questions_are_told_apart():
    cells = blocks("## Question 1\nOne.", "## Question 2\nTwo.", "## Question 12\nTwelve.")
    assert answer_under("Question 2", cells, []) == "Two."


def test_a_person_marks_it_whether_or_not_it_is_found(tmp_path):
    rubric = """
        title = "Essay"
        [criteria.essay]
        title = "Conclusion"
        points = 10
        check = "written"
        heading = "Conclusion"
    """
    folder = assignment(tmp_path / "essay", rubric)
    starter = notebook(folder / "starter.ipynb", "x = 1", Markdown(PROMPT))
    done = ["x = 1", Markdown(PROMPT), Markdown(ANSWER)]
    graded = grade_all(tmp_path, folder, {"done": done, "starter": starter})
    essays = [result.criteria["essay"] for result in graded.values()]
    assert [(essay["status"], essay["reason"], essay["written_answer"]) for essay in essays] == [
        ("ungraded", "manual", ANSWER),
        ("ungraded", "manual", ""),
    ]
