"""What each hand-given score was given for, so that none outlives its work or its scale unseen."""

from pydantic import BaseModel

from cnngrader.common.phrases import counted
from cnngrader.course.manual import TOTAL, ManualScores
from cnngrader.submission.ids import digest

NO_WORK = "none"
RESUBMITTED = "The work has changed since you gave it points. They still count: check them."
CONFIRM = "It counts again once you edit its points or its comment."


class Given(BaseModel):
    typed: str  # a digest of the points and their comment
    work: str
    out_of: float


class History(BaseModel):
    work: str = ""  # a digest of what was last handed in
    given: dict[str, Given] = {}  # by criterion, or TOTAL

    def then(self, scores: ManualScores, work: str, possible: dict[str, float]) -> "History":
        """After one more grading. `work` is empty where that could not read the submission."""
        given, latest = {}, work or self.work
        for id, points in scores.entries.items():
            typed = digest(repr([points, scores.comments.get("" if id == TOTAL else id)]))
            old = self.given.get(id)
            # First points were typed while the instructor looked at the work of the run before.
            seen = latest if old else self.work or work
            unedited = old and old.typed == typed and old.work
            given[id] = (
                old if old and unedited else Given(typed=typed, work=seen, out_of=possible[id])
            )
        return History(work=latest, given=given)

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
