"""A run's errors as the student is told of them: one for each fault, the costliest first."""

from collections import defaultdict

from cnngrader.grading import blame
from cnngrader.grading.tracebacks import error_id, gist, lines_of
from cnngrader.records.evidence import Error, Evidence
from cnngrader.records.result import CriterionResult, FailedStatement, Line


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
    return sorted(errors, key=lambda error: -sum(row.lost for row in error.holds_up(shown)))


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
