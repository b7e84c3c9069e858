"""Why something that a check needs is absent, and whose fault that is."""

import re

from cnngrader.assignment.schema import Assignment
from cnngrader.checks.verdict import Missing, Ungraded
from cnngrader.diagnoses.errors import explain
from cnngrader.evidence import Error, Evidence, Halt, Model

# Colab has these, so a student who imports one has done nothing wrong.
USUAL_PACKAGES = {
    *("tensorflow", "keras", "numpy", "scipy", "sklearn", "skimage", "pandas", "PIL", "cv2"),
    *("matplotlib", "seaborn", "plotly", "tqdm", "imageio", "imutils", "pydot", "graphviz"),
    *("tensorflow_datasets", "tensorboard", "keras_tuner", "visualkeras", "ipywidgets", "yaml"),
    *("kagglehub", "gdown", "albumentations"),
}
# What a history or checkpoint of a few steps, instead of many epochs, can lead to.
CUT_SYMPTOMS = {"IndexError", "KeyError", "AssertionError", "FileNotFoundError"}
TRAINS = re.compile(r"\.fit(_generator)?\(")
BUILDS = re.compile(r"\.(compile|add)\(|\b(Sequential|Model)\(")


def from_error(evidence: Evidence, assignment: Assignment, error: Error) -> Missing | Ungraded:
    error = evidence.root(error)
    summary = f"Code cell {error.cell} failed with `{error.kind}: {_first_line(error.message)}`."
    if error.kind == "ModuleNotFoundError" and error.missing in {
        *USUAL_PACKAGES,
        *assignment.packages,
    }:
        return Ungraded(
            "grader",
            f"Code cell {error.cell} imports `{error.missing}`, which is allowed but not installed "
            "on the grading machine.",
            "Install it beside cnngrader and grade again.",
        )
    if error.kind == "NotAvailable":
        return Ungraded("grader", error.message)
    if error.after_cut and error.kind in CUT_SYMPTOMS:
        return Ungraded("quick", f"{summary} That may only be because training was cut short.")
    if error.needs_outside and assignment.dataset:
        return Ungraded(
            "review",
            f"{summary} It needs a file, a download or a typed answer that the grader lacks.",
            "Load the data as the starter does, and hand in any other file that you read.",
        )
    advice = explain(error, evidence) or f"Fix line {error.line} of code cell {error.cell}."
    return Missing(f"error {error.cell}:{error.line}", summary, advice)


def from_halt(halt: Halt) -> Missing:
    return Missing("halt", describe_halt(halt), _HALT_ADVICE[halt.kind])


def describe_halt(halt: Halt) -> str:
    where = f" in code cell {halt.cell}" if halt.cell else ""
    return f"The run stopped{where}: {halt.detail.rstrip('.')}."


def what_prevented(evidence: Evidence, statement: re.Pattern[str]) -> Error | None:
    """The error most likely to have kept a model from being built or trained."""
    direct = [error for error in evidence.errors if statement.search(error.statement)]
    # Where no failed statement shows it, the work was inside a function such as `main()`.
    in_functions = [error for error in evidence.errors if error.in_model_code]
    return next(reversed(direct or in_functions), None)


def rule_out_lost_model(
    evidence: Evidence, assignment: Assignment, graded: Model | None, role: str | None
) -> None:
    """Raise `Ungraded` if a later, better model may have been lost through no fault of theirs."""
    if role or not graded:
        return
    last_cell = max([graded.cell, *(fit.cell for fit in evidence.fits_of(graded))])
    for error in evidence.errors:
        later_fit = error.cell >= last_cell and TRAINS.search(error.statement)
        if later_fit and isinstance(cause := from_error(evidence, assignment, error), Ungraded):
            raise cause


def _first_line(message: str) -> str:
    return message.strip().partition("\n")[0][:200].replace("`", "'")


_HALT_ADVICE = {
    "time": "Look there for a loop that never ends, or do less work.",
    "memory": "Use float32 rather than float64, and avoid copies or enlargements of the whole set.",
    "disk": "Write fewer files. `save_best_only=True` keeps one checkpoint.",
    "processes": "Start fewer processes.",
    "crash": "Remove whatever ends Python there, such as `os._exit`.",
}
