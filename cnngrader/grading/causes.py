"""Why something that a check needs is absent, and whose fault that is."""

import re

from cnngrader.grading.errors import explain, halt_advice, old_keras_replacement, where
from cnngrader.grading.verdict import Missing, Ungraded
from cnngrader.records.evidence import Error, Evidence, Halt, Model
from cnngrader.records.rubric import Assignment

# Colab has these, so a student who imports one has done nothing wrong.
USUAL_PACKAGES = {
    *("tensorflow", "keras", "numpy", "scipy", "sklearn", "skimage", "pandas", "PIL", "cv2"),
    *("matplotlib", "seaborn", "plotly", "tqdm", "imageio", "imutils", "pydot", "graphviz"),
    *("tensorflow_datasets", "tensorboard", "keras_tuner", "visualkeras", "ipywidgets", "yaml"),
    *("kagglehub", "gdown", "albumentations"),
}
IMITATED = ("tensorflow_datasets.", "kagglehub.")
# What a history or checkpoint of a few steps, instead of many epochs, can lead to.
CUT_SYMPTOMS = {"IndexError", "KeyError", "AssertionError"}
CHECKPOINT = re.compile(r"\.(keras|h5|hdf5)\b(?!/)")
NEEDS_GPU = re.compile(r"^(Index|System|Runtime|Assertion)Error .*(?i:gpu|physical_dev)", re.S)
NO_DATA = re.compile(r"has length 0|at least one array|n_samples=0|No images found|contains 0 sam")


def from_error(evidence: Evidence, assignment: Assignment, error: Error) -> Missing | Ungraded:
    error = evidence.root(error)
    if NO_DATA.search(error.message):  # so whatever should have brought the data is the cause
        earlier = evidence.errors[: evidence.errors.index(error)]
        error = next((each for each in earlier if each.needs_outside), error)
    summary = describe_error(error)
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
    if error.kind == "ModuleNotFoundError" and (error.missing or "").startswith(IMITATED):
        return Ungraded("grader", f"{summary} The grader offers only a part of that package.")
    if error.kind == "NotAvailable":
        return Ungraded("grader", error.message)
    if evidence.device == "CPU" and NEEDS_GPU.search(f"{error.kind} {error.traceback}"):
        return Ungraded("grader", f"{summary} It expects a GPU, and this machine has none.")
    needs_outside = error.needs_outside and not old_keras_replacement(error)
    lacks_checkpoint = needs_outside and CHECKPOINT.search(error.message)
    if error.after_cut and (error.kind in CUT_SYMPTOMS or lacks_checkpoint):
        return Ungraded("quick", f"{summary} That may only be because training was cut short.")
    if needs_outside and assignment.has_model:
        return Ungraded(
            "review",
            f"{summary} It needs a file, a download or a typed answer that the grader lacks.",
            "Load the data as the starter does, and hand in any other file that you read.",
        )
    advice = explain(error, evidence) or f"Fix {where(error)}."
    return Missing(f"error {error.cell}:{error.line}", summary, advice)


def from_halt(halt: Halt, evidence: Evidence) -> Missing:
    return Missing("halt", describe_halt(halt), halt_advice(halt.kind, evidence, halt.cell))


def probe_fault(evidence: Evidence) -> str | None:
    """A fault that may have left the record wrong anywhere."""
    faults = evidence.faults
    return f"The grader failed while watching this run: `{faults[0]}`." if faults else None


def describe_error(error: Error) -> str:
    if error.halt:
        return f"The run stopped in code cell {error.cell}: {error.message.rstrip('.')}."
    return f"Code cell {error.cell} failed with `{error.kind}: {_first_line(error.message)}`."


def describe_halt(halt: Halt) -> str:
    where = f" in code cell {halt.cell}" if halt.cell else ""
    return f"The run stopped{where}: {halt.detail.rstrip('.')}."


def what_prevented_building(evidence: Evidence) -> list[Error]:
    direct = [error for error in evidence.errors if error.would_build]
    # Where no failed statement shows it, the work was inside a function such as `main()`.
    return direct or [
        error for error in evidence.errors if error.in_model_code or error.would_train
    ]


def what_prevented_training(evidence: Evidence, model: Model) -> list[Error]:
    errors = [error for error in evidence.errors if error.would_train]
    return [error for error in errors if error.cell >= model.cell] or errors


def ended_its_training(evidence: Evidence, model: Model) -> Error | None:
    """Where a model's only `fit` ended the kernel, it is on record but was never run again."""
    fits = evidence.fits_of(model)
    if not fits or any(fit.epoch_steps for fit in fits):
        return None
    return next((e for e in evidence.errors if e.halt and e.cell == fits[-1].cell), None)


def rule_out_lost_training(
    evidence: Evidence, assignment: Assignment, graded: Model | None, *, named: bool
) -> None:
    """Raise `Ungraded` if more training, or a better model, was lost through no fault of theirs."""
    if not graded:
        return
    fits = evidence.fits_of(graded)
    for error in _left_training_short(evidence, graded):
        if isinstance(cause := from_error(evidence, assignment, error), Ungraded):
            raise cause
    if named and all(fit.ending != "error" for fit in fits):
        return
    last_cell = max([graded.cell, *(fit.cell for fit in fits)])
    interrupted = any(fit.ending == "error" for fit in evidence.fits)
    for error in evidence.errors:
        # A function that trained and then failed in its closing demonstration lost nothing.
        lost = error.would_train and (
            interrupted or not error.after_training or not error.needs_outside
        )
        if lost and error.cell >= last_cell:
            cause = from_error(evidence, assignment, error)
            if isinstance(cause, Ungraded):
                raise cause


def _left_training_short(evidence: Evidence, model: Model) -> list[Error]:
    """Missing files without which the model still trained, but on fewer classes or no base."""
    if not (fit := evidence.main_fit(model)) or not evidence.data:
        return []
    content = evidence.content(fit.training)
    lacks_classes = bool(content and 0 < content.classes_seen < len(evidence.data.classes))
    return [
        error
        for error in evidence.errors
        if error.needs_outside and error.fits_before is not None
        if error.fits_before <= evidence.fits.index(fit)
        if lacks_classes or error.would_load_weights
    ]


def _first_line(message: str) -> str:
    return message.strip().partition("\n")[0][:200].replace("`", "'")
