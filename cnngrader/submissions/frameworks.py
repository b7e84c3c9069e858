"""Which framework a submission is written for, by what it imports."""

import re
from collections.abc import Iterator, Sequence
from importlib.util import find_spec

from cnngrader.records.evidence import FrameworkName
from cnngrader.submissions.names import is_code
from cnngrader.submissions.reader import Submission

_ASKS_FOR_TORCH = re.compile(r"(?m)^[^#\n]*KERAS_BACKEND\W+torch\b")
PACKAGES: dict[FrameworkName, set[str]] = {
    "keras": {"keras", "tensorflow", "tf_keras"},
    "torch": {"torch", "torchvision", "lightning", "pytorch_lightning", "fastai"},
}


def framework_of(submission: Submission, allowed: Sequence[FrameworkName]) -> FrameworkName | None:
    """Where it imports both, as for the other's data set, the one that it takes layers from."""
    words = list(_imports(submission))
    used = [name for name in PACKAGES if any(line[0] in PACKAGES[name] for line in words)]
    if len(used) < 2:
        return next(iter(used), None)
    if _asks_for_torch(submission):
        return "keras"
    takes_from: dict[FrameworkName, bool] = {
        "keras": any(
            {"layers", "models", "Sequential"} & set(line)
            for line in words
            if line[0] in PACKAGES["keras"]
        ),
        "torch": any(line[0] == "torch" and "nn" in line for line in words),
    }
    return max(used, key=lambda name: (takes_from[name], name in allowed))


def on_torch(submission: Submission) -> bool:
    """Whether to run Keras on PyTorch. Without it, Keras' own calls work on any backend."""
    return _asks_for_torch(submission) and _has_torch()


def why_not_gradable(submission: Submission, framework: FrameworkName) -> str | None:
    """What the grader lacks for it, which is no fault of the student's."""
    packages = {line[0] for line in _imports(submission)}
    uses_both = _asks_for_torch(submission) and packages & PACKAGES["torch"]
    if (framework == "torch" or uses_both) and not _has_torch():
        return "PyTorch is not installed: install cnngrader with its torch extra"
    if framework == "torch" and "fastai" in packages:
        return "training by fastai cannot be followed, so a person has to mark this"
    return None


def _has_torch() -> bool:
    return all(map(find_spec, ["torch", "torchvision"]))


def _asks_for_torch(submission: Submission) -> bool:
    return any(map(_ASKS_FOR_TORCH.search, _sources(submission)))


def _sources(submission: Submission) -> list[str]:
    helpers = (text for name, text in submission.files.items() if is_code(name))
    cells = [cell.source for cell in submission.cells if cell.number]
    return [*cells, *(text.decode(errors="replace") for text in helpers)]


def _imports(submission: Submission) -> Iterator[list[str]]:
    """The names in each import, the package first. By line, since a cell need not parse."""
    for source in _sources(submission):
        for line in source.replace(";", "\n").splitlines():
            keyword, _, rest = line.partition("#")[0].strip().partition(" ")
            parts = rest.split(",") if keyword == "import" else [rest] * (keyword == "from")
            names = (part.replace(".", " ").replace(",", " ").split() for part in parts)
            yield from filter(None, names)
