"""Shows a result under the cell that asked for it."""

import sys
from dataclasses import dataclass
from html import escape

from IPython.display import display

from cnngrader.authoring.loader import load_assignment
from cnngrader.commands.inline.memory import evidence_in
from cnngrader.common.errors import UserError
from cnngrader.grading.score import for_student, score
from cnngrader.records.result import Result
from cnngrader.reports.html import render_html
from cnngrader.reports.terminal import render_text

_FIT_HEIGHT = (
    "const page = this.contentDocument.documentElement;"
    "new ResizeObserver(() => this.style.height = page.offsetHeight + 1 + 'px').observe(page)"
)


def show_feedback(name: str, notebook: str | None) -> None:
    try:
        assignment = load_assignment(name, public=True)
        if notebook not in (names := [part.part for part in assignment.parts]):
            calls = (", ".join(map(repr, filter(None, [name, each]))) for each in names)
            raise UserError(f"Call {' or '.join(f'cnngrader.check({call})' for call in calls)}.")
    except UserError as error:
        print(f"cnngrader: {error}", file=sys.stderr)  # a traceback would only bury it
        return
    assignment = assignment.only(notebook)
    evidence = evidence_in(vars(sys.modules["__main__"]), assignment)
    display(_Feedback(for_student(score(assignment, evidence, "notebook"))))


@dataclass
class _Feedback:
    result: Result

    def __repr__(self) -> str:
        return render_text(self.result, width=80, colour=False)

    def _repr_html_(self) -> str:
        """In a frame, whose styles cannot reach the notebook."""
        # Without a base, the report's links to its own sections would load the notebook's page.
        page = render_html(self.result).replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            f'<iframe title="Feedback" sandbox="allow-same-origin" onload="{_FIT_HEIGHT}" '
            f'style="width:100%;height:40em;border:0" srcdoc="{escape(page)}"></iframe>'
        )
