"""What failed and what it blocks, in the words that every report shares."""

from dataclasses import dataclass

from cnngrader.common.phrases import counted
from cnngrader.records.result import CriterionResult, FailedStatement, Line, Result

MOST_UP_FRONT = 3
MOST_NAMED = 4  # of the criteria that one of those holds up


@dataclass(frozen=True)
class Failure:
    error: FailedStatement
    held_up: list[CriterionResult]

    @property
    def line(self) -> Line | None:
        """The faulty one. It is not known where the run was stopped from outside."""
        return self.error.lines[-1] if self.error.lines else None

    @property
    def place(self) -> str:
        return place(self.line) if self.line else f"code cell {self.error.cell}"

    @property
    def title(self) -> str:
        return f"Error in {self.place}"

    @property
    def blocking(self) -> str:
        """All that a blocked criterion has to say, where the error is told of beside it."""
        return f"Blocked by the error in {self.place}."

    @property
    def cost(self) -> str:
        open_ = sum(row.lost for row in self.held_up if row.status == "ungraded")
        blocked = sum(row.lost for row in self.held_up if row.status != "ungraded")
        effects = [
            *[f"blocks {counted(blocked, 'point')}"] * bool(blocked),
            *[f"leaves {counted(open_, 'point')} open"] * bool(open_),
        ]
        return f"It {' and '.join(effects) or 'blocks no points'}"

    @property
    def cost_in_full(self) -> str:
        titles = "; ".join(row.title or row.id for row in self.held_up[:MOST_NAMED])
        return f"{self.cost}: {titles}{self.and_more}." if titles else f"{self.cost}."

    @property
    def and_more(self) -> str:
        more = self.held_up[MOST_NAMED:]
        return f"; and {len(more)} more" if more else ""

    @property
    def consequences(self) -> str:
        count = self.error.consequences
        return f"{counted(count, 'later statement')} failed because of it." if count else ""


def place(line: Line) -> str:
    elsewhere = line.in_module not in (None, line.number)
    return f"{line.place} (line {line.in_module} of your file)" if elsewhere else line.place


def failures(result: Result) -> list[Failure]:
    """The costliest first."""
    return [Failure(error, error.holds_up(result.criteria)) for error in result.errors]


def up_front(result: Result) -> tuple[list[Failure], str]:
    """Those for the first screen, and a sentence on the rest."""
    every = failures(result)
    costly = [failure for failure in every if failure.held_up]
    shown, unshown, harmless = costly[:MOST_UP_FRONT], costly[MOST_UP_FRONT:], every[len(costly) :]
    other = "other error" if shown else "error"
    rest = []
    if unshown:
        lost = sum(row.lost for failure in unshown for row in failure.held_up)
        verb = "holds" if len(unshown) == 1 else "hold"
        rest.append(f"{counted(len(unshown), 'more error')} {verb} up {counted(lost, 'point')}.")
    if harmless and all(failure.error.id for failure in harmless):  # older results do not say
        verb = "blocks" if len(harmless) == 1 else "block"
        rest.append(f"{counted(len(harmless), other)} {verb} no points.")
    return shown, " ".join(rest)


def behind(criterion: CriterionResult, result: Result) -> Failure | None:
    """The error that holds a criterion up."""
    error = next((each for each in result.errors if each.id == criterion.error), None)
    return Failure(error, error.holds_up(result.criteria)) if error else None


def blocked_points(result: Result) -> float:
    """Those that an error or another criterion keeps from being earned."""
    rows = [row for row in result.criteria if row.status != "ungraded"]
    return sum(row.lost for row in rows if row.status == "blocked" or row.error)
