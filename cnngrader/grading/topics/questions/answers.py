"""Judges a student's value or function against a formula, and traces a wrong one to its slip.

Students grade themselves as often as they like, so feedback gives the method, never the value.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from cnngrader.common.phrases import last_line
from cnngrader.grading.registry import Cases, Verdict
from cnngrader.grading.topics.questions.asked import named
from cnngrader.grading.topics.questions.formulas import Layer, Slips
from cnngrader.grading.topics.questions.misconceptions import Slip
from cnngrader.grading.topics.questions.tracing import Trace, Tracer, leaves
from cnngrader.grading.trials import credit_for, formula_trial, rule_out_accidents, trial_run
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Answer, Case

LONGEST_SHOWN = 120


@dataclass(frozen=True)
class Form:
    """One kind of answer, such as a shape."""

    described: str  # completes "Write it as ..."
    tidy: Callable[[Any], Any]  # turns the other spellings of an answer into the formula's
    slips: Sequence[Slip]
    layer_by_layer: str = "with the shape after each layer written down"
    tolerance: float = 1e-6
    brackets: str = "()"

    def same(self, found: Any, wanted: Any) -> bool:
        if isinstance(wanted, list):
            alike = isinstance(found, list) and len(found) == len(wanted)
            return alike and all(map(self.same, found, wanted))
        return (
            type(found) in (int, float)
            and wanted - self.tolerance <= found <= wanted + self.tolerance
        )

    def show(self, value: Any) -> str:
        if isinstance(value, list):
            items = ", ".join(map(self.show, value))
            comma = "," if len(value) == 1 and self.brackets == "()" else ""
            text = f"{self.brackets[0]}{items}{comma}{self.brackets[1]}"
        else:
            text = str(round(value, 4) if isinstance(value, float) else value).removesuffix(".0")
        return text if len(text) <= LONGEST_SHOWN else f"{text[:LONGEST_SHOWN]}..."

    def suspects(self, at_once: int) -> Iterator[tuple[Slip, ...]]:
        for count in range(1, at_once + 1):
            yield from combinations(self.slips, count)


@dataclass(frozen=True)
class Stack:
    """The layers that a question is about, and what is known of where an answer went wrong."""

    layers: Sequence[Layer] = ()
    doubtful: Callable[[Any], Sequence[int]] = lambda found: ()  # where it can have gone wrong
    admits: Callable[[Slips], bool] = lambda slips: True  # by the student's own working


def judge_answer(
    work: Work,
    variable: str,
    form: Form,
    formula: Callable[[Slips], Any],
    method: str,
    remark: Callable[[Any, Trace], str],
    stack: Stack | None = None,
) -> Verdict:
    """`remark` may say something more exact about a wrong value and the slips that explain it."""
    answer = work.answer(variable)

    def is_right(each: Answer) -> bool:
        return not (_blank(each) or _wrong_kind(each)) and form.same(
            form.tidy(each.value), formula(())
        )

    if not is_right(answer) and (lost := next(filter(is_right, answer.overwrote), None)):
        message = (
            f"Code cell {lost.cell} answers {form.show(lost.value)}, but code cell {answer.cell} "
            f"then overwrites `{variable}`. Only its last value counts."
        )
        step = f"Stop code cell {answer.cell} from setting `{variable}`: use another name there."
        return Verdict(0, message, method, _wrong_kind(answer) or form.show(answer.value), step)
    if _blank(answer):
        step = f"Set `{variable}` to {form.described}."
        return Verdict(
            0, f"`{variable}` is not answered yet.", method, next_step=step, about="unstarted"
        )
    if kind := _wrong_kind(answer):
        step = f"Write `{variable}` as {form.described}."
        return Verdict(0, f"`{variable}` holds {kind}.", method, kind, step)
    found, shown = form.tidy(answer.value), form.show(answer.value)
    if form.same(found, formula(())):
        return Verdict(1, f"You answered {shown}, which is right.", found=shown)
    stack = stack or Stack()
    trace = Tracer(formula, form.same, form.slips, len(stack.layers) or 1, stack.admits).trace(
        found
    )
    why, how = remark(found, trace) or _explain(trace.slips), "step by step"
    if not trace.is_certain:
        where = f" at {named(stack.layers, trace.layers)}" if trace.layers else ""
        why = f"There are several ways to get that, and one is a slip{where}. {why}"
        how = form.layer_by_layer
    elif departs := trace.layers or stack.doubtful(found):
        why = f"It departs from the right answer at {named(stack.layers, departs)}. {why}".strip()
        how = f"from layer {departs[0] + 1}"
    elif len(stack.layers) > 1 and not trace.slips:
        how = form.layer_by_layer
    step = f"Work `{variable}` out again {how}, then check it against {work.wording.name}."
    return Verdict(0, f"You answered {shown}. {why or 'That is not right.'}", method, shown, step)


def judge_function(
    work: Work, function: str, form: Form, cases: Cases, formula: Callable[..., Any], method: str
) -> Verdict:
    """`formula` takes the slips to make, then a case's values by name."""
    tried = list(zip(cases, trial_run(work, formula_trial(function, cases)).cases, strict=True))

    def gives(given: dict[str, Any], case: Case, slips: Slips) -> bool:
        if case.returned is None or _wrong_kind(case.returned):
            return False
        return form.same(form.tidy(case.returned.value), formula(slips, **given))

    failures = [pair for pair in tried if not gives(*pair, ())]
    passed = len(cases) - len(failures)
    tally = f"right on {passed} of {len(cases)} cases"
    if not failures:
        return Verdict(1, f"`{function}` is right on all {passed} cases.", found=tally)
    rule_out_accidents(work, function, [case for _, case in failures], len(cases))
    if all(case.returned and _blank(case.returned) for _, case in tried):
        step = f"Make `{function}` `return` {form.described}, rather than print it."
        return Verdict(
            0, f"`{function}` returns nothing yet.", method, next_step=step, about="unstarted"
        )
    slips = next((s for s in form.suspects(2) if all(gives(*pair, s) for pair in failures)), ())
    # The example shows every slip that is named, where a case does.
    alone = [(slip,) for slip in slips if len(slips) > 1]
    given, example = min(
        failures, key=lambda pair: any(gives(pair[0], pair[1], slip) for slip in alone)
    )
    arguments = ", ".join(f"{name}={value!r}" for name, value in given.items())
    free = max(Counter(str(formula((), **case)) for case in cases).values())
    return Verdict(
        credit_for(passed, len(cases), free),
        f"Your function is {tally}. `{function}({arguments})` {_outcome(example, form)}. "
        f"{_explain(slips)}".strip(),
        method,
        tally,
        f"Make `{function}` return {form.described}."
        if example.returned and _wrong_kind(example.returned)
        else f"Run `{function}({arguments})`, and compare it with a {work.wording.name} layer.",
        crashed=example.returned is None,
    )


def _explain(slips: Sequence[Slip]) -> str:
    return " There is a second slip too. ".join(slips)


def _outcome(case: Case, form: Form) -> str:
    if case.returned is None:
        return f"failed with {_code(last_line(case.raised or ''))}"
    return f"returned {_wrong_kind(case.returned) or form.show(case.returned.value)}"


def _blank(answer: Answer) -> bool:
    return answer.plain and all(leaf is None for leaf in leaves(answer.value))


def _wrong_kind(answer: Answer) -> str:
    """What the answer is, if it is not made of numbers."""
    if not answer.plain:
        if answer.type_name.startswith("float"):
            return "NaN or infinity, not a finite number"
        return f"a value of type {_code(answer.type_name)}, not plain numbers"
    kinds = {str: "text", bool: "`True` or `False`", dict: "a dictionary"}
    odd = (kinds[type(leaf)] for leaf in leaves(answer.value) if type(leaf) in kinds)
    return next((f"{kind}, not numbers" for kind in odd), "")


def _code(text: str) -> str:
    return "`" + text[:200].replace("`", "'") + "`"
