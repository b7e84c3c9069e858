"""Fills in the files that we write for an instructor."""

from pathlib import Path

from jinja2 import StrictUndefined, Template


def render_file(template: Path, **context: object) -> str:
    """With `<< name >>` for blanks: solutions and workflows have double braces of their own."""
    text: str = Template(
        template.read_text("utf-8"),
        undefined=StrictUndefined,
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        keep_trailing_newline=True,
    ).render(context)
    return text
