"""Evidence kept between runs, so that unchanged code is never run twice."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from cnngrader.common.files import write_atomically
from cnngrader.records.evidence import Evidence, Wanted
from cnngrader.submissions.reader import Submission


class Run(BaseModel):
    format: Literal[1] = 1
    evidence: Evidence
    shared: bool  # other submissions ran beside it

    def covers(self, wanted: Wanted) -> bool:
        had = self.evidence.wanted
        return (
            {*wanted.variables} <= {*had.variables}
            and {*wanted.models} <= {*had.models}
            and all(had.calls.get(name) == cases for name, cases in wanted.calls.items())
        )

    def evidence_for(self, submission: Submission) -> Evidence:
        """The stored outputs among this submission's own prose."""
        ran = (cell for cell in self.evidence.cells if cell.kind == "code")
        cells = [next(ran) if cell.kind == "code" else cell for cell in submission.cells]
        return self.evidence.model_copy(update={"cells": cells, "file_name": submission.file_name})


class RunStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, key: str) -> Run | None:
        try:
            return Run.model_validate(json.loads((self._folder / f"{key}.json").read_bytes()))
        except (FileNotFoundError, ValueError):  # a damaged one only costs a run
            return None

    def put(self, key: str, run: Run) -> None:
        write_atomically(self._folder / f"{key}.json", json.dumps(run.model_dump()))
