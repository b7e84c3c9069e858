"""Plain explanations of the errors that learners commonly meet."""

import re

from cnngrader.records.evidence import Error, Evidence, HaltKind
from cnngrader.records.keras2 import IDIOMS

HALT_ADVICE: dict[HaltKind, str] = {
    "time": "Look there for a loop that never ends, or do less work.",
    "memory": "Use float32 rather than float64, and avoid copies or enlargements of the whole set.",
    "disk": "Write fewer files. `save_best_only=True` keeps one checkpoint.",
    "processes": "Start fewer processes.",
    "killed": "The system ends a program like that when memory runs out. Use less of it.",
    "crash": "Remove whatever ends Python there, such as `os._exit`.",
}
MESSAGES = {
    r"is incompatible with the layer|Invalid input shape": (
        "The images do not have the shape that the model's `Input` declares. "
        "Print `x_train.shape[1:]` and make the two agree."
    ),
    r"`target` and `output` must have the same|`output` must have rank|`target` must be|"
    r"Argument `output` must|must have the same shape.*target": (
        "The labels do not fit the loss or the last layer. Integer labels need "
        "`sparse_categorical_crossentropy`, one-hot labels need `categorical_crossentropy`, and "
        "the last `Dense` needs one unit for each class."
    ),
    r"outside the valid range": "The last `Dense` layer needs one unit for each class.",
    r"Computed output size would be (negative|zero)|Negative dimension": (
        "The feature map has shrunk below the size of a kernel or pool. "
        "Use `padding='same'`, or pool less."
    ),
    r"Data cardinality is ambiguous": "There are not as many labels as images.",
    r"You must call `compile": "Call `compile` on the model before you train or evaluate it.",
    r"Cannot cast ufunc 'divide'": "`/=` cannot change a uint8 array. Write `x = x / 255.0`.",
    r"ellipsis": "A `...` placeholder is still there. Replace it with your own code.",
}


def old_keras_replacement(error: Error) -> str | None:
    """The Keras 3 line to write, if the error comes from a Keras 2 idiom."""
    if error.caused_by is not None:
        return None
    text = f"{error.statement} {error.traceback} {error.kind}: {error.message}".replace("\n", " ")
    failing = (idiom for idiom in IDIOMS.values() if idiom.fails_with)
    return next((idiom.instead for idiom in failing if re.search(idiom.fails_with, text)), None)


def explain(error: Error, evidence: Evidence) -> str:
    if error.halt or error.kind == "ResourceExhaustedError":
        return halt_advice(error.halt or "memory", evidence, error.cell)
    if line := old_keras_replacement(error):
        return f"That is Keras 2. In Keras 3, write `{line.replace('`', '')}`."
    if error.kind == "NameError" and error.missing:
        return _undefined_name(error, error.missing, evidence)
    if error.meant:
        return f"Did you mean `{error.meant}`, in {where(error)}?"
    if error.kind == "ModuleNotFoundError" and error.missing in ("torch", "torchvision"):
        return "Only Keras models are graded. Build and train yours with `keras`."
    if error.kind == "ModuleNotFoundError":
        return f"`{error.missing}` is not installed here. Check its spelling, or do without it."
    if error.kind == "TimeLimit":
        return "The time limit ran out here. Look for a loop that never ends, or do less work."
    if error.kind == "MemoryError":
        return "This needs more memory than the assignment allows. Avoid copies of the whole set."
    if error.kind == "FileNotFoundError":
        return "That file is not here. Only what you handed in, or this run wrote, can be read."
    if error.kind == "NotAllowed":
        return "Use the data set, and any pretrained weights, that the assignment's starter does."
    return next(
        (text for pattern, text in MESSAGES.items() if re.search(pattern, error.message)), ""
    )


def halt_advice(kind: HaltKind, evidence: Evidence, cell: int | None) -> str:
    """Memory that runs out in a `fit` mostly holds the feature maps of one batch."""
    fits = [fit for fit in evidence.fits if fit.cell == cell and fit.ending == "error"]
    if kind in ("memory", "killed") and fits and (size := fits[-1].batch_size or 0) > 16:
        return (
            f"Train on smaller batches, as with `batch_size={size // 4}` in place of {size}, or on "
            "smaller images."
        )
    return HALT_ADVICE[kind]


def where(error: Error) -> str:
    """The line that failed, which in a long statement is not its first."""
    places = re.findall(r"^code cell (\d+), line (\d+)", error.traceback, re.M)
    cell, line = places[-1] if places else (error.cell, error.line)
    return f"line {line} of code cell {cell}"


def _undefined_name(error: Error, name: str, evidence: Evidence) -> str:
    word = re.escape(name)
    definition = re.compile(
        rf"^[\w ,()]*\b{word}\b[\w ,()]*=(?!=)|\b(def|class|import|as) {word}\b", re.M
    )
    for cell in evidence.cells:
        if cell.number and cell.number > error.cell and definition.search(cell.source):
            return (
                f"`{name}` is only defined later, in code cell {cell.number}. The notebook is run "
                "once from top to bottom, so move that cell up."
            )
    if error.meant:
        return f"`{name}` is not defined. Did you mean `{error.meant}`, in {where(error)}?"
    return (
        f"`{name}` is not defined by any earlier cell. It may be misspelt, or come from a cell "
        "that you deleted. Restart and run all cells to see what the grader sees."
    )
