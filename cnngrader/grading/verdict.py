"""What a check can conclude."""

from dataclasses import dataclass

from cnngrader.records.result import Reason


@dataclass(frozen=True)
class Verdict:
    credit: float  # from 0 to 1; True and False will do
    message: str
    expected: str = ""
    found: str = ""
    next_step: str = ""


class Missing(Exception):
    """What the check needs is not there, through the student's fault.

    The first criterion to meet a `cause` fails. Later ones are blocked, and point to it.
    """

    def __init__(self, cause: str, message: str, next_step: str = "") -> None:
        super().__init__(message)
        self.cause = cause
        self.next_step = next_step


class Ungraded(Exception):
    """The criterion cannot be judged, through no fault of the student's."""

    def __init__(
        self, reason: Reason, message: str, next_step: str = "", written_answer: str | None = None
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.next_step = next_step
        self.written_answer = written_answer


class LeftOut(Exception):
    """The criterion has no place in this mode, and its points leave the total."""
