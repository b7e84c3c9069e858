"""Puts a student's pasted pictures into their report. They are no part of the evidence."""

import base64

from cnngrader.grading.topics.written import answer_in
from cnngrader.records.result import Result
from cnngrader.records.rubric import Assignment
from cnngrader.submissions.pictures import Pasted

MAX_BYTES = 4 * 2**20  # of all pictures in one report
SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


def illustrate(result: Result, assignment: Assignment, pasted: Pasted) -> Result:
    """Changes the result's exhibits, and returns it."""
    exhibits, room = result.exhibits, MAX_BYTES
    if not pasted.prose:
        return result
    for digest, content in pasted.pictures.items():
        kind = next((SIGNATURES[start] for start in SIGNATURES if content.startswith(start)), None)
        if kind and len(content) <= room:
            room -= len(content)
            exhibits.pictures[digest] = (
                f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
            )
    exhibits.cells = [
        cell.model_copy(update={"source": pasted.prose.get(at, cell.source)})
        for at, cell in enumerate(exhibits.cells)
    ]
    for row in assignment.rows_using("written"):
        if not row.is_own and (
            text := answer_in(exhibits.cells, row.options["heading"], assignment)
        ):
            exhibits.answers[row.id] = text
    return result
