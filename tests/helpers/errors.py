"""Asserts what a student is told of a fault, whose line a notebook marks with `# FAULT`."""


def the_fault(collected):
    """The one error that costs points. It is first in every list, and points to the marked line."""
    result = collected.result
    error, *others = result.errors
    assert not any(other.holds_up(result.criteria) for other in others)
    line = error.lines[-1]
    source = collected.evidence.cells[line.cell - 1].source
    assert source.split("\n")[line.number - 1].endswith("# FAULT")
    assert error.cell == line.cell
    assert f"line {line.number} of code cell {line.cell}" in result.next_steps[0]
    return error


def held_up(collected):
    return {row.id: row.status for row in collected.result.criteria if row.error}
