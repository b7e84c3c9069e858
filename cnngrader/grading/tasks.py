"""Which criteria can be judged for which task. A rubric with any other is refused when it loads."""

from collections.abc import Iterator

from cnngrader.datasets import store
from cnngrader.grading.blame import Ungraded
from cnngrader.grading.work import Work
from cnngrader.records.rubric import Assignment, Criterion
from cnngrader.records.tasks import METRICS, TaskName

CLASSIFICATION_CHECKS = {
    *("accuracy", "training_accuracy", "reported_accuracy"),
    *("output_size", "output_fits_loss", "labels_kept"),
}
# For other tasks these are never given, so avoiding them would earn points for nothing.
CLASSIFICATION_FINDINGS = {
    *("overfitting", "underfitting", "batch-statistics-lag", "claim-mismatch"),
    *("too-few-outputs", "labels-do-not-match-loss", "nested-dataset-folder"),
    *("at-chance", "batches-sorted", "classes-missing", "labels-mismatched"),
    *("outputs-do-not-match-loss", "softmax-twice"),
}


def require_classes(work: Work) -> None:
    """This silences a finding. A check gets here if its data set was not there at loading."""
    if (data := work.raw_evidence.data) and data.task != "classes":
        message = f"This judges a classifier, and the targets of {data.name} are {data.task}."
        raise Ungraded("grader", message)


def misfits(assignment: Assignment) -> Iterator[tuple[list[str], str]]:
    """Each field at fault, and why. A data set that is not on this machine may be of any task."""
    source = store.describe(assignment.dataset) if assignment.dataset else None
    task = source.task if source else None
    has = f"the targets of {assignment.dataset} are {task}"
    for row in (row for row in assignment.criteria if not row.is_own):
        at, check = ["criteria", row.id], row.check.__name__
        if check == "metric":
            if not assignment.dataset:
                yield ["dataset"], f"missing, and `criteria.{row.id}` needs one"
            yield from (([*at, field], why) for field, why in _of_metric(row, task, has))
        elif task not in (None, "classes"):
            if check in CLASSIFICATION_CHECKS:
                yield [*at, "check"], f"it judges a classifier, and {has}. See the `metric` check."
            for id in CLASSIFICATION_FINDINGS.intersection(row.options.get("findings", [])):
                yield [*at, "findings"], f"`{id}` is only found in a classifier, and {has}"


def _of_metric(row: Criterion, task: TaskName | None, has: str) -> Iterator[tuple[str, str]]:
    name, target, floor = (row.options[key] for key in ("name", "target", "floor"))
    if target == floor:
        yield "floor", "must differ from `target`"
    if row.metric:
        if name in METRICS:
            yield "name", f"`{name}` is built in. Give the function in checks.py another name"
        return
    suiting = ", ".join(each for each in METRICS if not task or METRICS[each].suits(task))
    if name not in METRICS:
        yield (
            "name",
            f"there is no metric called {name!r}. Use {suiting}, or a function in checks.py",
        )
    elif task and not METRICS[name].suits(task):
        yield "name", f"{has}, so use {suiting}, or a function in checks.py"
    elif not METRICS[name].is_share:
        if not 0 < target < floor:
            yield (
                "floor",
                f"lower is better for {name}, so `floor` must be above `target`, and that above 0",
            )
    elif not 0 <= floor < target <= 1:
        yield "target", "must be above `floor`, and a share from 0 to 1, such as 0.7 for 70%"
