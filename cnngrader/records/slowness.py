"""What a student is told when a CPU is too slow, as it happens and again in the report."""

import math

from cnngrader.common.phrases import duration
from cnngrader.records.evidence import Estimate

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
