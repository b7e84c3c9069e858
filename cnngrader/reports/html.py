"""report.html: one self-contained page with no script."""

from cnngrader.reports.pages import render_page
from cnngrader.result import Result


def render_html(result: Result) -> str:
    return render_page("report.html", result=result)
