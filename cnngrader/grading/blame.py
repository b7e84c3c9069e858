"""What went wrong in a run, and whose fault it was: the student's, or the grading machine's.

The answer decides whether a criterion fails or is left open, and whether a run is tried again.
"""

import re
from collections.abc import Iterator

from cnngrader.common.phrases import gpu_failure_in
from cnngrader.grading.frameworks import first_match, wording_for
from cnngrader.grading.tracebacks import error_id, faulty_line, gist
from cnngrader.records.evidence import Error, Evidence, Halt, HaltKind, Model
from cnngrader.records.result import Reason
from cnngrader.records.rubric import Assignment

# Colab has these, so a student who imports one has done nothing wrong.
USUAL_PACKAGES = {
    *("tensorflow", "keras", "numpy", "scipy", "sklearn", "skimage", "pandas", "PIL", "cv2"),
    *("matplotlib", "seaborn", "plotly", "tqdm", "imageio", "imutils", "pydot", "graphviz"),
    *("tensorflow_datasets", "tensorboard", "keras_tuner", "visualkeras", "ipywidgets", "yaml"),
    *("kagglehub", "gdown", "albumentations", "wandb"),
}
TORCH_PACKAGES = {"torch", "torchvision", "torchmetrics", "torchsummary", "torchinfo", "timm"}
TORCH_PACKAGES |= {"lightning", "pytorch_lightning"}
PARTLY_SERVED = ("tensorflow_datasets.", "kagglehub.")  # the grader imitates a part of each
# What a history or checkpoint of a few steps, instead of many epochs, can lead to.
CUT_SYMPTOMS = {"IndexError", "KeyError", "AssertionError"}
# A cut loop also leaves lists short or empty, and skips what it would have set in later rounds.
CUT_LOOP_SYMPTOMS = {"ValueError", "TypeError", "ZeroDivisionError", "UnboundLocalError"}
HALT_ADVICE: dict[HaltKind, str] = {
    "time": "Look there for a loop that never ends, or do less work.",
    "memory": "Use float32 rather than float64, and avoid copies or enlargements of the whole set.",
    "disk": "Write fewer files. {wording.keep_one_checkpoint}",
    "processes": "Start fewer processes.",
    "killed": "The system ends a program like that when memory runs out. Use less of it.",
    "crash": "Remove whatever ends Python there, such as `os._exit`.",
}
# By a pattern for "Kind: message". A framework's own errors are explained in `frameworks.py`.
EXPLANATIONS = {
    "^TimeLimit:": "The time limit ran out here. Look for a loop that never ends, or do less work.",
    "^MemoryError:": (
        "This needs more memory than the assignment allows. Avoid copies of the whole set."
    ),
    "^FileNotFoundError:": (
        "That file is not here. Only what you handed in, or this run wrote, can be read."
    ),
    "^NotAllowed:": (
        "Use the data set, and any pretrained weights, that the assignment's starter does."
    ),
    "Cannot cast ufunc 'divide'": "`/=` cannot change a uint8 array. Write `x = x / 255.0`.",
    "ellipsis": "A `...` placeholder is still there. Replace it with your own code.",
}
_CARD_FULL = re.compile(r"ResourceExhausted|RESOURCE_EXHAUSTED|out of memory")
_OUT_OF_MEMORY = re.compile(f"MemoryError|{_CARD_FULL.pattern}")
_NON_FATAL_LOG = re.compile(r"(?m)^([IWE]\d{4} |[\d-]+ [\d:.]+: [IWE] ).*")
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded")


class Missing(Exception):
    """What the check needs is not there, through the student's fault.

    The first criterion to meet a `cause` fails. Later ones are blocked, and point to it. Where an
    `error` is to blame, none fails: all are blocked by that.
    """

    def __init__(
        self, cause: str, message: str, next_step: str = "", *, error: str | None = None
    ) -> None:
        super().__init__(message)
        self.error = error
        self.cause = cause
        self.next_step = next_step


class Ungraded(Exception):
    """The criterion cannot be judged, through no fault of the student's."""

    def __init__(
        self, reason: Reason, message: str, next_step: str = "", written_answer: str | None = None
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.next_step = next_step
        self.written_answer = written_answer
        self.error: str | None = None  # the id of the failed statement behind it


class LeftOut(Exception):
    """The criterion has no place in this mode, and its points leave the total."""


# Whose fault an error is


def from_error(evidence: Evidence, assignment: Assignment, error: Error) -> Missing | Ungraded:
    """`Ungraded` if the error came from something that the grader lacks, or else `Missing`."""
    error, wording = evidence.root(error), wording_for(evidence)
    if re.search(wording.no_data, error.message):  # blame what should have brought the data
        earlier = evidence.errors[: evidence.errors.index(error)]
        error = next((each for each in earlier if each.needs_outside), error)
    id = error_id(evidence, error)
    if excuse := _excuse(evidence, assignment, error):
        excuse.error = id
        return excuse
    return Missing(f"error {id}", describe_error(error), _how_to_fix(error, evidence), error=id)


def from_halt(evidence: Evidence, halt: Halt) -> Missing:
    advice = halt_advice(halt.kind, evidence, halt.cell)
    where = f"Fix code cell {halt.cell}. " if halt.cell else ""
    return Missing("halt", describe_halt(halt), where + advice, error=halt_id(halt))


def halt_id(halt: Halt) -> str | None:
    return f"{halt.cell}-halt" if halt.cell else None


def not_installed(package: str) -> Ungraded:
    """Only an instructor can add it, so the student is not asked to."""
    return Ungraded(
        "grader",
        f"`{package}` is allowed, but is not installed on the grading machine.",
        f"Tell your instructor that the grader lacks `{package}`, or do without it. It is no "
        "mistake of yours.",
    )


def _excuse(evidence: Evidence, assignment: Assignment, error: Error) -> Ungraded | None:
    summary, wording = describe_error(error), wording_for(evidence)
    module = error.missing if error.kind == "ModuleNotFoundError" else None
    usual = USUAL_PACKAGES | (TORCH_PACKAGES if evidence.framework == "torch" else set())
    if error.kind == "ModuleNotFoundError" and not module:  # a library's own check of what it needs
        module = next((word for word in re.findall(r"\w+", error.message) if word in usual), None)
    if module and module in {*usual, *assignment.packages}:
        return not_installed(module)
    if module and module.startswith(PARTLY_SERVED):
        return Ungraded("grader", f"{summary} The grader offers only a part of that package.")
    if error.kind == "NotAvailable":
        return Ungraded("grader", error.message)
    if evidence.device == "CPU" and _expects_a_gpu(error):
        return Ungraded("grader", f"{summary} It expects a GPU, and this machine has none.")
    needs_outside = error.needs_outside and not wording.line_for_error(error)
    lacks_checkpoint = needs_outside and re.search(wording.checkpoint_file, error.message)
    if error.after_cut and (_may_come_of_a_cut(error, evidence) or lacks_checkpoint):
        return Ungraded("quick", f"{summary} That may only be because training was cut short.")
    if needs_outside and assignment.has_model:
        return Ungraded(
            "review",
            f"{summary} It needs a file, a download or a typed answer that the grader lacks.",
            "Load the data as the starter does, and hand in any other file that you read.",
        )
    return None


def _may_come_of_a_cut(error: Error, evidence: Evidence) -> bool:
    if error.would_build or not any(fit.is_loop for fit in evidence.fits[: error.fits_before]):
        return error.kind in CUT_SYMPTOMS
    if error.kind == "NameError" and error.missing:
        return any(cell <= error.cell for cell in _cells_defining(error.missing, evidence))
    return error.kind in CUT_SYMPTOMS | CUT_LOOP_SYMPTOMS


def _expects_a_gpu(error: Error) -> bool:
    """Whether it took the first GPU from an empty list, or insisted on having one."""
    insists = error.kind in ("SystemError", "RuntimeError", "AssertionError")
    took_first = (error.kind, error.message) == ("IndexError", "list index out of range")
    return (insists or took_first) and (error.would_use_gpu or "gpu" in error.message.lower())


def probe_fault(faults: list[str]) -> str | None:
    return f"The grader failed while watching this run: `{faults[0]}`." if faults else None


def describe_error(error: Error) -> str:
    if error.halt:
        return f"The run stopped in code cell {error.cell}: {error.message.rstrip('.')}."
    if (line := faulty_line(error)).cell:
        return f"Code cell {line.cell} failed at line {line.number} with `{gist(error)}`."
    return f"Code cell {error.cell} failed with `{gist(error)}`, in {line.place}."


def describe_halt(halt: Halt) -> str:
    where = f" in code cell {halt.cell}" if halt.cell else ""
    return f"The run stopped{where}: {halt.detail.rstrip('.')}."


def what_prevented_building(evidence: Evidence) -> list[Error]:
    direct = [e for e in evidence.errors if e.would_build or e.kind == "NotAvailable"]
    # Where no failed statement shows it, the work was inside a function such as `main()`.
    return direct or [
        error for error in evidence.errors if error.in_model_code or error.would_train
    ]


def what_prevented_training(evidence: Evidence, model: Model) -> list[Error]:
    errors = [error for error in evidence.errors if error.would_train]
    return [error for error in errors if error.cell >= model.cell] or errors


def ended_its_training(evidence: Evidence, model: Model) -> Error | None:
    """The crash, if one ended the model's only training. The second try skips that statement."""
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
    failed = _failed_training(evidence, graded, named=named)
    for error in (*_missing_training_files(evidence, graded), *failed):
        if isinstance(cause := from_error(evidence, assignment, error), Ungraded):
            raise cause


def _failed_training(evidence: Evidence, model: Model, *, named: bool) -> list[Error]:
    """Errors that stopped the model's training, or that of a later one which could be graded."""
    fits = evidence.fits_of(model)
    if named and all(fit.ending != "error" for fit in fits):
        return []
    last_cell = max([model.cell, *(fit.cell for fit in fits)])
    interrupted = any(fit.ending == "error" for fit in evidence.fits)
    return [
        error
        for error in evidence.errors
        if error.would_train and error.cell >= last_cell
        # A function that trained, and then lacked a file for its closing demo, lost nothing.
        if interrupted or not (error.after_training and error.needs_outside)
    ]


def _missing_training_files(evidence: Evidence, model: Model) -> list[Error]:
    """Files without which the model still trained, but on fewer classes or without its base."""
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


# Advice on errors


def explain(error: Error, evidence: Evidence) -> str:
    """What a learner can do about an error, if it is a common one."""
    wording = wording_for(evidence)
    if error.halt or error.kind == wording.out_of_memory:
        return halt_advice(error.halt or "memory", evidence, error.cell)
    if known := wording.explain(error):
        return known
    if error.kind == "NameError" and error.missing:
        return _undefined_name(error, error.missing, evidence)
    if error.meant:
        return f"Did you mean `{error.meant}`, in {faulty_line(error).place}?"
    if error.kind == "ModuleNotFoundError" and error.missing in USUAL_PACKAGES | TORCH_PACKAGES:
        return f"The grader does not have `{error.missing}`."
    if error.kind == "ModuleNotFoundError" and error.missing:
        return (
            f"There is no `{error.missing}` here. Check its spelling, hand it in if it is a file "
            "of yours, or do without it."
        )
    return first_match(EXPLANATIONS, error) or ""


def _how_to_fix(error: Error, evidence: Evidence) -> str:
    place = faulty_line(error).place
    if not (advice := explain(error, evidence)):
        return f"Fix {place}, which fails with `{gist(error)}`."
    return advice if place in advice else f"Fix {place}. {advice}"


def halt_advice(kind: HaltKind, evidence: Evidence, cell: int | None) -> str:
    """Memory that runs out in training mostly holds the feature maps of one batch."""
    fits = [fit for fit in evidence.fits if fit.cell == cell and fit.ending == "error"]
    if kind in ("memory", "killed") and fits and (size := fits[-1].batch_size or 0) > 16:
        return (
            f"Train on smaller batches, as with `batch_size={size // 4}` in place of {size}, or on "
            "smaller images."
        )
    return HALT_ADVICE[kind].format(wording=wording_for(evidence))


def _cells_defining(name: str, evidence: Evidence) -> list[int]:
    word = re.escape(name)
    definition = re.compile(
        rf"^[\w ,()]*\b{word}\b[\w ,()]*=(?!=)|\b(def|class|import|as) {word}\b", re.M
    )
    return [
        cell.number for cell in evidence.cells if cell.number and definition.search(cell.source)
    ]


def _undefined_name(error: Error, name: str, evidence: Evidence) -> str:
    for cell in _cells_defining(name, evidence):
        if cell > error.cell:
            return (
                f"`{name}` is only defined later, in code cell {cell}. The notebook is run "
                "once from top to bottom, so move that cell up."
            )
    if error.meant:
        place = faulty_line(error).place
        return f"`{name}` is not defined. Did you mean `{error.meant}`, in {place}?"
    return (
        f"`{name}` is not defined by any earlier cell. It may be misspelt, or come from a cell "
        "that you deleted. Restart and run all cells to see what the grader sees."
    )


# The machine's faults, and which runs to try again


def may_do_better_alone(evidence: Evidence) -> bool:
    """Whether it might have gone better with the machine to itself."""
    return _lacked_resources(evidence) or ran_out_of_time(evidence)


def ran_out_of_time(evidence: Evidence) -> bool:
    return (
        any(halt.kind == "time" for halt in _halts(evidence))
        or any(error.kind == "TimeLimit" for error in evidence.errors)
        or any(fit.ending == "time-limit" for fit in evidence.fits)
    )


def was_killed(evidence: Evidence) -> bool:
    """By the system, and so most likely for want of memory."""
    return any(halt.kind == "killed" for halt in _halts(evidence))


def is_stuck(evidence: Evidence) -> bool:
    """It ran out of time before any training, so a second try need not have all the cores."""
    return may_do_better_alone(evidence) and not evidence.fits and not _lacked_resources(evidence)


def is_reusable(evidence: Evidence, assignment: Assignment) -> bool:
    """False if the grading machine lacked something, which it may have by the next run."""
    causes = (from_error(evidence, assignment, error) for error in evidence.errors)
    return not (
        evidence.trouble
        or machine_fault(evidence)
        or any(fit.ending == "too-slow" for fit in evidence.fits)
        or any(isinstance(cause, Ungraded) and cause.reason == "grader" for cause in causes)
    )


def machine_fault(evidence: Evidence) -> str | None:
    """What went wrong with the GPU or the disk. A full card counts: others may have filled it."""
    on_gpu = evidence.device != "CPU"
    for failure in _failures(evidence):
        if reason := gpu_failure_in(failure):
            return f"the GPU or CUDA failed: {reason}"
        if on_gpu and _CARD_FULL.search(failure):
            return f"the GPU ran out of memory: {failure.splitlines()[0][:300]}"
        if _DISK_FULL.search(failure):
            return "the disk was full"
    # Without a card, TensorFlow warns about CUDA at every start, so only fatal lines count.
    for halt in _halts(evidence):
        reason = gpu_failure_in(halt.log if on_gpu else _NON_FATAL_LOG.sub("", halt.log))
        if halt.kind == "crash" and reason:
            return f"the GPU or CUDA failed: {reason}"
    if on_gpu and any(halt.kind == "crash" for halt in evidence.examiner_halts):
        return "an examiner crashed on the GPU"
    return None


def _lacked_resources(evidence: Evidence) -> bool:
    """Memory, a working machine, or speed while it trained."""
    return bool(
        evidence.trouble
        or machine_fault(evidence)
        or any(fit.ending in ("time-limit", "too-slow") for fit in evidence.fits)
        or any(halt.kind in ("memory", "killed") for halt in _halts(evidence))
        or any(map(_OUT_OF_MEMORY.search, _failures(evidence)))
    )


def _halts(evidence: Evidence) -> Iterator[Halt]:
    return filter(None, (evidence.halt, *evidence.earlier_halts, *evidence.examiner_halts))


def _failures(evidence: Evidence) -> Iterator[str]:
    """The exceptions that the student's code met, in the kernel or in an examiner."""
    yield from (f"{error.kind}: {error.message}" for error in evidence.errors)
    yield from (*evidence.faults, *evidence.unsaved)
    yield from (case.raised or "" for run in evidence.trials.values() for case in run.cases)
    examinations = [evidence.submitted, *(model.examination for model in evidence.models)]
    yield from (each.problem or "" for each in examinations if each)
