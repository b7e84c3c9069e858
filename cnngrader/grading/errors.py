"""A run's errors as the student is told of them: one for each fault, the costliest first."""

import re
from collections import defaultdict

from cnngrader.grading import blame
from cnngrader.grading.tracebacks import LONGEST_GIST, error_id, gist, lines_of
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Error, Evidence
from cnngrader.records.result import CriterionResult, FailedStatement, Line
from cnngrader.records.rubric import Criterion


def failed_statements(evidence: Evidence) -> list[FailedStatement]:
    by_fault: defaultdict[str, list[Error]] = defaultdict(list)
    ids: dict[int, str] = {}
    for index, error in enumerate(evidence.errors):
        ids[index] = ids.get(-1 if error.caused_by is None else error.caused_by, "")
        ids[index] = ids[index] or error_id(evidence, error)
        by_fault[ids[index]].append(error)
    listed = [_told(id, errors, evidence) for id, errors in by_fault.items()]
    if (halt := evidence.halt) and (halted := blame.halt_id(halt)):
        listed.append(
            FailedStatement(
                id=halted,
                cell=halt.cell or 0,
                statement="",
                traceback="",
                summary=blame.describe_halt(halt),
                explanation=blame.halt_advice(halt.kind, evidence, halt.cell),
            )
        )
    return listed


def costliest_first(
    errors: list[FailedStatement], criteria: list[CriterionResult]
) -> list[FailedStatement]:
    """The order must not give away what hidden criteria lost."""
    shown = [row for row in criteria if not row.hidden]

    def urgency(error: FailedStatement) -> tuple[float, list[int]]:
        rows = error.holds_up(shown)
        return -sum(row.lost for row in rows), list(map(shown.index, rows))

    return sorted(errors, key=urgency)


def with_crashes(
    work: Work, criteria: list[CriterionResult]
) -> tuple[list[CriterionResult], list[FailedStatement]]:
    """A function that fails only when the grader tries it has an error like any other."""
    rows = {row.id: row for row in work.assignment.criteria}
    told = []
    errors: dict[tuple[str, str], FailedStatement] = {}
    for judged in criteria:
        if error := _crash(work.raw_evidence, rows[judged.id], judged):
            error = errors.setdefault((error.lines[0].place, error.summary), error)
            step = f"Fix {error.lines[0].place}, which fails with {error.summary}."
            judged = judged.model_copy(update={"error": error.id, "next_step": step})
        told.append(judged)
    return told, list(errors.values())


def _crash(evidence: Evidence, row: Criterion, judged: CriterionResult) -> FailedStatement | None:
    """The one that the verdict tells of. A secret criterion's could give its cases away."""
    if not judged.crashed or row.is_secret or not row.trial:
        return None
    sources = {cell.number: cell.source.split("\n") for cell in evidence.cells}
    for case in evidence.trials[row.trial.key].cases:
        place = re.search(r"line (\d+) of code cell (\d+)", case.place)
        if place and case.raised and case.raised[:100] in judged.message:
            number, cell = map(int, place.groups())
            for code in sources.get(cell, [])[number - 1 : number]:
                line = Line(cell=cell, number=number, code=code.strip()[:200])
                return FailedStatement(
                    id=f"{cell}-{row.id}",
                    cell=cell,
                    statement=line.code,
                    traceback=f"code cell {cell}, line {number}: {line.code}\n{case.raised}",
                    lines=[_placed_in_module(line, evidence)],
                    summary=f"`{case.raised[:LONGEST_GIST]}`",
                )
    return None


def _told(id: str, errors: list[Error], evidence: Evidence) -> FailedStatement:
    first, *later = errors
    lines = [_placed_in_module(line, evidence) for line in lines_of(first)]
    return FailedStatement(
        id=id,
        cell=next((line.cell for line in reversed(lines) if line.cell), first.cell),
        statement=first.statement,
        traceback=first.traceback,
        lines=lines,
        summary=blame.describe_error(first) if first.halt else f"`{gist(first)}`",
        explanation=blame.explain(first, evidence),
        consequences=len(later),
    )


def _placed_in_module(line: Line, evidence: Evidence) -> Line:
    """An editor shows a module's lines, and not the cells that we cut it into."""
    for cell in evidence.cells:
        if line.cell and cell.number == line.cell and cell.first_line:
            return line.model_copy(update={"in_module": cell.first_line + line.number - 1})
    return line
