"""A student's text stays text in terminals, CI logs and Markdown."""

import unicodedata

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from cnngrader.common.text import log_safe, markdown_block, markdown_safe
from cnngrader.reports.markdown import render_markdown
from cnngrader.reports.terminal import criterion_text, render_text
from tests.helpers.results import graded, quick, saturated

PIECES = [
    *"\n\r\t :#[]`\\|*_<>&~-=!x\x00\x1b\x08\x85\x9b\u2028\u202e\u2066\u200b\u00a0",
    *["::", "::error::", "##[", "\x1b[2J", "```", "<b>", "[a](b)", "1. ", "&lt;", "a" * 30],
]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)
parser = MarkdownIt().enable(["table", "strikethrough"])


def assert_inert(log):
    assert "##[" not in log
    for line in log.split("\n"):
        assert not line.lstrip().startswith("::")
        categories = {unicodedata.category(character) for character in line.replace("\t", "")}
        assert not categories & {"Cc", "Cf", "Zl"}


def structure(markdown):
    """The markup of a document, apart from plain text and code."""
    blocks = parser.parse(markdown)
    inline = {child.type for block in blocks for child in block.children or []}
    return [block.type for block in blocks], inline - {"text", "code_inline"}


@seeded
@given(texts)
def test_no_report_carries_a_control_or_a_workflow_command(text):
    assert_inert(log_safe(text))
    result = saturated(graded(), text)
    assert_inert(render_text(result, width=40, colour=False))
    assert_inert(render_markdown(result))
    assert_inert(criterion_text(result.criteria[1]))


def test_wrapping_does_not_bring_a_command_to_the_start_of_a_line():
    result = quick().model_copy(update={"message": "x" * 39 + " ::error::forged"})
    text = render_text(result, width=40, colour=False)
    assert "error::forged" in text
    assert_inert(text)


@seeded
@given(texts)
def test_markdown_text_adds_no_markup(text):
    safe = markdown_safe(text + "x")
    for frame in ("{}", "- {}", "## {}", "| a | b |\n|-|-|\n| {} | end |"):
        assert structure(frame.format(safe)) == structure(frame.format("x"))
    assert "<td>end</td>" in parser.render(frame.format(safe))
    assert structure(markdown_block(text) + "\nafter") == structure("```\n```\nafter")


def test_ordinary_text_is_unchanged_to_its_reader():
    message = "Zoë: 3 * 3 * 32 < 900 in `x_train[:10]`, or `y[::2]`."
    assert log_safe(message) == message
    assert parser.renderInline(markdown_safe(message)) == (
        "Zoë: 3 * 3 * 32 &lt; 900 in <code>x_train[:10]</code>, or <code>y[::2]</code>."
    )


def test_markdown_breaks_up_what_github_would_link():
    safe = markdown_safe("https://example.invalid www.example.invalid @someone")
    assert safe == r"https\://example.invalid www\.example.invalid @&#8288;someone"
