"""What one confined child may use, and what a student is told when the time is not enough."""

import math
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from cnngrader.common.phrases import duration
from cnngrader.records.evidence import Estimate

GB = 10**9
MAX_THREADS = 4000  # of any kind, in all of a child's processes


class Limits(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    seconds: PositiveFloat = 120
    memory_gb: PositiveFloat = 6
    disk_gb: PositiveFloat = 4
    processes: PositiveInt = 64
    # How sums are split among threads changes their rounding, and so what a model learns. The
    # number of cores that the threads run on does not.
    threads: Annotated[int, Field(ge=1, le=256)] = 2

    @property
    def grace_seconds(self) -> float:
        """Time past the limit for training to stop and the model to be saved."""
        return min(60, max(3, self.seconds / 5))


MARGIN = 1.5  # a machine's speed varies


def too_slow(timed: Estimate | None) -> str:
    cut = "This training needs a GPU to finish within the time limit, so it was cut short."
    return f"{cut} On this CPU it would take about {duration(timed.seconds)}." if timed else cut


def let_it_run(timed: Estimate | None) -> str:
    limit = math.ceil(MARGIN * timed.ends_at / 100) * 100 if timed else "SECONDS"
    return (
        f"To let it run, add `--cnn-time-limit={limit}` (for `cnngrader grade`, `--time-limit`). "
        "Or use a GPU, or train elsewhere and use the submitted-model mode."
    )
