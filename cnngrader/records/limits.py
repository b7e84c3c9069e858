"""What one confined child may use."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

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
