"""feedback.md: the report's words, for places that show Markdown, such as a CI summary."""

from collections.abc import Iterable, Iterator

from cnngrader.common.phrases import percent
from cnngrader.common.text import abridged, markdown_block
from cnngrader.common.text import markdown_safe as safe
from cnngrader.records.result import Result
from cnngrader.reports import errors, wording


def render_markdown(result: Result) -> str:
    steps = "\n".join(f"{n}. {safe(step)}" for n, step in enumerate(result.next_steps, 1))
    blocks = [
        *_summary(result),
        *_section("What failed", _up_front(result)),
        *_section("From your instructor", map(safe, result.remarks)),
        *_section("What to do next", [steps]),
        *_section("About this grading", ["\n".join(f"- {safe(n)}" for n in result.notices)]),
        *_section("Criteria", _criteria(result)),
        *_section("Errors", _errors(result)),
        *_section("Findings", _findings(result)),
        *_section("Why the scores differ", _scores(result)),
        *_section("How this was run", [_facts(wording.circumstances(result))]),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _section(title: str, blocks: Iterable[str]) -> list[str]:
    body = list(filter(None, blocks))
    return [f"## {title}", *body] if body else []


def _facts(pairs: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"- **{safe(label)}:** {safe(text)}" for label, text in pairs if text)


def _summary(result: Result) -> Iterator[str]:
    standing = wording.standing(result)
    yield f"# {safe(result.title)}: feedback on {safe(result.file_name or result.id)}"
    yield f"**{standing.label}: {standing.headline}.** {standing.detail}".rstrip()
    yield safe(result.message)
    yield _facts(wording.accuracies(result))


def _criteria(result: Result) -> Iterator[str]:
    rows = [
        f"| {safe(each.title)} | {wording.status_label(each)} | {wording.marks(each)} |"
        for each in result.criteria
    ]
    if rows:
        yield "\n".join(["| Criterion | Status | Points |", "|---|---|--:|", *rows])
    for criterion in result.criteria:
        if criterion.status == "passed" and not (criterion.written_answer or criterion.comment):
            continue
        cause = wording.cause(criterion, result)
        yield f"### {safe(criterion.title)} ({wording.marks(criterion)})"
        yield safe(criterion.question)
        if criterion.status == "blocked" and (failure := errors.behind(criterion, result)):
            yield safe(failure.blocking)
            yield _facts([("Comment", criterion.comment)])
            continue
        yield safe(criterion.message)
        yield _facts([*wording.particulars(criterion), ("Fix first", cause.title if cause else "")])
        if criterion.written_answer:
            yield "Your answer:"
            yield markdown_block(criterion.written_answer)


def _findings(result: Result) -> Iterator[str]:
    for finding in result.findings:
        yield f"### {safe(finding.title)}"
        yield safe(finding.message)
        yield _facts([("Where", finding.where), ("What to try", finding.advice)])


def _up_front(result: Result) -> Iterator[str]:
    shown, rest = errors.up_front(result)
    for failure in shown:
        yield f"**{safe(failure.title)}.** {safe(failure.error.summary)}"
        yield markdown_block(failure.line.code) if failure.line else ""
        yield safe(failure.cost_in_full)
    yield rest


def _scores(result: Result) -> Iterator[str]:
    for model in result.models:
        if model.scores and model.accuracy is not None:
            yield f"{safe(model.label)} scores {percent(model.accuracy)} on sealed images."
            yield _facts(
                (each.title, f"{percent(each.value)}. {each.why}") for each in model.scores
            )


def _errors(result: Result) -> Iterator[str]:
    for failure in errors.failures(result):
        error = failure.error
        yield f"### {safe(failure.title)}"
        # The traceback starts with the statement, except in results that have no lines.
        known = error.lines or not error.statement
        yield "" if known else markdown_block(abridged(error.statement, 16, 1_000))
        yield markdown_block(abridged(error.traceback, 20, 2_000)) if error.traceback else ""
        yield safe(error.explanation)
        yield f"{f'{failure.cost}.' if error.id else ''} {failure.consequences}".strip()
