"""Which framework a submission is written for, by what it imports."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec

from cnngrader.records.evidence import FrameworkName
from cnngrader.submissions.names import is_code
from cnngrader.submissions.reader import Submission

TRAINERS = {"lightning", "pytorch_lightning", "fastai"}  # whose loops cannot be cut short
PACKAGES: dict[FrameworkName, set[str]] = {
    "keras": {"keras", "tensorflow", "tf_keras"},
    "torch": {"torch", "torchvision", *TRAINERS},
}


def framework_of(submission: Submission, allowed: Sequence[FrameworkName]) -> FrameworkName | None:
    """Where it imports both, as for the other's data set, the one that it takes layers from."""
    words = list(_imports(submission))
    used = [name for name in PACKAGES if any(line[0] in PACKAGES[name] for line in words)]
    if len(used) < 2:
        return next(iter(used), None)
    takes_from: dict[FrameworkName, bool] = {
        "keras": any(
            {"layers", "models", "Sequential"} & set(line)
            for line in words
            if line[0] in PACKAGES["keras"]
        ),
        "torch": any(line[0] == "torch" and "nn" in line for line in words),
    }
    return max(used, key=lambda name: (takes_from[name], name in allowed))


def why_not_gradable(submission: Submission, framework: FrameworkName) -> str | None:
    """What the grader lacks for it, which is no fault of the student's."""
    if not all(map(find_spec, ["torch", "torchvision"] if framework == "torch" else [])):
        return "PyTorch is not installed: install cnngrader with its torch extra"
    trainers = TRAINERS.intersection(line[0] for line in _imports(submission))
    if trainers and framework == "torch":
        return f"training by {min(trainers)} cannot be followed, so a person has to mark this"
    return None


def _imports(submission: Submission) -> Iterator[list[str]]:
    """The names in each import, the package first. By line, since a cell need not parse."""
    helpers = (text for name, text in submission.files.items() if is_code(name))
    sources = [cell.source for cell in submission.cells if cell.number]
    for source in (*sources, *(text.decode(errors="replace") for text in helpers)):
        for line in source.replace(";", "\n").splitlines():
            keyword, _, rest = line.partition("#")[0].strip().partition(" ")
            parts = rest.split(",") if keyword == "import" else [rest] * (keyword == "from")
            names = (part.replace(".", " ").replace(",", " ").split() for part in parts)
            yield from filter(None, names)
