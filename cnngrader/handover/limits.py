"""What one confined child may use."""

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

GB = 10**9


class Limits(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    seconds: PositiveFloat = 120
    memory_gb: PositiveFloat = 6
    disk_gb: PositiveFloat = 4
    processes: PositiveInt = 64

    @property
    def grace_seconds(self) -> float:
        """Time past the limit for training to stop and the model to be saved."""
        return min(60, max(3, self.seconds / 5))
