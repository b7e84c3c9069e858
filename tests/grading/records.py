"""Evidence made by hand, from one stored run, so that scoring is tested without training."""

from pathlib import Path

from cnngrader.authoring.loader import load_assignment
from cnngrader.grading.choice import choose
from cnngrader.grading.score import score
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Augmentation, Compilation, Error, Evidence, Fit

STORED = (Path(__file__).parents[1] / "helpers" / "evidence-format-1.json").read_bytes()
MINI = load_assignment("overfitting-mini")
# Positions of the feeds in `trained`.
VALIDATION, PLAIN, FLIPPED, CHANGED_ONCE = range(4)


def fit(epochs=1, feed=PLAIN, *, losses=None, rate=0.001, decay=0, steps=10, **fields):
    usual = {
        "cell": 4,
        "compilation": Compilation(
            loss="sparse_categorical_crossentropy",
            from_logits=True,
            optimizer="Adam",
            learning_rate=rate,
            weight_decay=decay,
        ),
        "training": feed,
        "batch_size": 32,
        "epochs_asked": epochs,
        "epoch_steps": [steps] * epochs,
        "history": {"loss": losses or [1.0] * epochs},
        "planned_images": 32 * steps * epochs,
        "moved": 0.0 if rate == 0 else 0.01 * (steps * epochs) ** 0.5,
    }
    return Fit(**usual | fields)


def trained(*fits, **fields):
    """A run whose one model has no regularization of its own, and was trained by these fits.

    Its layers are those of `build` in helpers/snippets.py, with kernels of 3 and 5.
    """
    evidence = Evidence.model_validate_json(STORED)
    model, plain = evidence.models[0], evidence.feeds[PLAIN]
    network = model.examination.network
    network.augmentation = None
    for layer in network.having("dropout", "batch-normalization", "augmentation"):
        layer.active = False
    changed = plain.content.model_copy(
        update={"altered": True, "variants": plain.content.sampled, "training_images": []}
    )
    flips = Augmentation(horizontal_flip=True, change=0.5)
    evidence.feeds[FLIPPED:] = [
        plain.model_copy(update={"kind": "generator", "augmentation": flips}),
        plain.model_copy(update={"content": changed}),
    ]
    model.fits = list(range(len(fits)))
    blank = {"fits": list(fits), "models": [model], "errors": [], "evaluations": [], "roles": {}}
    return evidence.model_copy(update=blank | fields)


def error(kind, message, code="main()", **facts):
    traceback = f"code cell 9, line 1: {code}\n{kind}: {message}"
    return Error(
        cell=9, line=1, statement=code, kind=kind, message=message, traceback=traceback, **facts
    )


def rubric(folder, *rows, top='dataset = "patterns"', checks=""):
    """Each row is a check's name, which is also its id, and then any other fields."""
    tables = [
        f'[criteria.{name}]\ntitle = "{name}"\npoints = 10\ncheck = "{name}"\n{fields}'
        for name, _, fields in (row.partition(" ") for row in rows)
    ]
    (folder / "assignment.toml").write_text("\n".join(['title = "Task"', top, *tables]))
    (folder / "checks.py").write_text(checks)
    return load_assignment(folder)


def work(evidence, assignment=MINI):
    return choose(Work(assignment, evidence))[0]


def result(evidence, assignment=MINI):
    return score(assignment, evidence.model_copy(update={"wanted": assignment.wanted}), "ada")


def criteria(evidence, assignment=MINI):
    return {row.id: row for row in result(evidence, assignment).criteria}


def findings(evidence, assignment=MINI):
    return {found.id: found for found in result(evidence, assignment).findings}
