"""HTML pages from Jinja2 templates. report.html is one self-contained page with no script."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket
from markupsafe import Markup, escape

from cnngrader.common import phrases
from cnngrader.common.places import home
from cnngrader.common.text import abridged, printable, split_code
from cnngrader.records.result import Result
from cnngrader.reports import (
    comparison,
    confusion,
    curves,
    errors,
    network,
    notebook,
    predictions,
    prose,
    wiring,
    wording,
)
from cnngrader.reports.listing import Listing

TEMPLATES = Path(__file__).with_name("templates")


def render_html(result: Result) -> str:
    exhibits = result.exhibits
    return render_page(
        TEMPLATES / "report.html",
        result=result,
        exhibits=exhibits,
        trainings=curves.trainings(exhibits.models),
        comparison=comparison,
        network=network,
        wiring=wiring,
        confusion=confusion,
        notebook=notebook,
        markdown=prose.report_prose(exhibits.pictures),
        predictions=predictions,
    )


def render_page(template: Path, folders: Sequence[Path] = (), /, **context: object) -> str:
    """It may include the templates beside it, those in `folders`, and the report's."""
    environment = _environment(template.parent, *folders)
    return printable(environment.get_template(template.name).render(context))


def _prose(message: str) -> Markup:
    return Markup(
        "".join(
            f"<code>{escape(part)}</code>" if is_code else escape(part)
            for part, is_code in split_code(message)
        )
    )


class _TemplateCache(FileSystemBytecodeCache):
    """Compiling the templates costs far more than rendering them."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):  # a read-only home only costs time
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


@cache
def _environment(*folders: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader([*folders, TEMPLATES]),
        bytecode_cache=_TemplateCache(str(home() / "templates")),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(wording=wording, errors=errors, Listing=Listing)
    environment.filters.update(
        prose=_prose,
        abridged=abridged,
        points=phrases.points,
        percent=phrases.percent,
        counted=phrases.counted,
        thousands="{:,}".format,
    )
    return environment
