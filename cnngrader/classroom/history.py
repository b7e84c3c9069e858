"""What each hand-given score was given for, so that none outlives its work or its scale unseen."""

from pydantic import BaseModel

from cnngrader.classroom.manual import TOTAL, ManualScores
from cnngrader.common.phrases import counted
from cnngrader.submissions.names import digest

NO_WORK = "none"
RESUBMITTED = "The work has changed since you gave it points. They still count: check them."
CONFIRM = "It counts again once you edit its points or its comment."


class Given(BaseModel):
    typed: str  # a digest of the points and their comment
    work: str
    out_of: float


class History(BaseModel):
    work: str = ""  # a digest of what was last handed in
    possible: dict[str, float] = {}  # the points that were last possible
    given: dict[str, Given] = {}  # by criterion, or TOTAL

    def then(self, scores: ManualScores, work: str, possible: dict[str, float]) -> "History":
        """After one more grading. `work` is empty where that could not read the submission."""
        given = {id: self._given(id, scores, work, possible[id]) for id in scores.entries}
        return History(work=work or self.work, possible=possible, given=given)

    def _given(self, id: str, scores: ManualScores, work: str, possible: float) -> Given:
        points, old = scores.entries[id], self.given.get(id)
        typed = digest(repr([points, scores.comments.get(id)]))
        if old and old.typed == typed and old.work:
            return old
        # It was typed while the instructor looked at the grading before this one.
        shown = self.possible.get(id, possible)
        out_of = possible if old or points > shown else shown
        return Given(typed=typed, work=self.work or work, out_of=out_of)

    def is_resubmitted(self, id: str) -> bool:
        return self.work not in (NO_WORK, self.given[id].work)

    def outdated(self, scores: ManualScores, possible: dict[str, float]) -> dict[str, str]:
        """The entries that must not count as they stand, each with the reason."""
        reasons = {
            id: f"Your score for {id} was out of {counted(given.out_of, 'point')}, and that is now "
            f"{possible[id]:g}. {CONFIRM}"
            for id, given in self.given.items()
            if given.out_of != possible[id] and scores.entries[id]
        }
        if TOTAL in self.given and self.is_resubmitted(TOTAL):
            reasons[TOTAL] = (
                "The work has changed since you gave it points, so your total is set aside. "
                f"{CONFIRM}"
            )
        return reasons
