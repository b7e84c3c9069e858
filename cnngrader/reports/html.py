"""report.html: one self-contained page with no script."""

from cnngrader.records.result import Result
from cnngrader.reports import confusion, curves, network, notebook
from cnngrader.reports.pages import TEMPLATES, render_page


def render_html(result: Result) -> str:
    exhibits = result.exhibits
    charts = [(each.label, curves.charts(each, exhibits)) for each in exhibits.curves]
    return render_page(
        TEMPLATES / "report.html",
        result=result,
        exhibits=exhibits,
        layers=network.rows(exhibits.network) if exhibits.network else [],
        trainings=[(label, drawn) for label, drawn in charts if drawn],
        matrix=confusion.rows(exhibits),
        confusion=confusion,
        notebook=notebook,
    )
