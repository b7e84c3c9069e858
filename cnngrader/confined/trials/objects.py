"""Takes the objects of a trial out of a notebook, together, so that they share its variables."""

import marshal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from types import CodeType
from typing import Any

from cnngrader.confined.exporting import Pickler, loads
from cnngrader.confined.trials import layers
from cnngrader.records.trials import WrongVersion

_LAYER_PICKLERS = {
    "keras": "cnngrader.confined.keras.pickling:ModelPickler",
    "torch": "cnngrader.confined.torch.saving:ModelPickler",
}
WRONG_VERSIONS: list[tuple[WrongVersion, Any]] = []


@dataclass
class Taken:
    objects: dict[str, Any]
    wrong_versions: dict[int, tuple[str, Any]]  # by number, the name that each stands in for
    defined: list[str]  # all the names in the notebook
    precision: dict[str, str]


def wrong_version(*, of: str, explanation: str) -> Any:
    """In a solution, mark a function or class as a common mistake in the one called `of`.

    A student whose results are the same as this one's is given the explanation.
    """
    version = WrongVersion(of=of, explanation=" ".join(explanation.split()))

    def note(thing: Any) -> Any:
        WRONG_VERSIONS.append((version, thing))
        return thing

    return note


def are_defined(names: list[str], namespace: dict[str, Any]) -> bool:
    """A starter's `None` or `...` is no definition."""
    return not any(namespace.get(name) is None or namespace[name] is ... for name in names)


def dumps(names: list[str], namespace: dict[str, Any], scratch: Path) -> bytes:
    wrong = {
        number: (version.of, thing)
        for number, (version, thing) in enumerate(WRONG_VERSIONS)
        if version.of in names
    }
    objects = {name: namespace[name] for name in names}
    taken = Taken(objects, wrong, list(map(str, namespace)), layers.precisions())
    return _ObjectPickler.dumps(taken, scratch)


class _ObjectPickler(Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle would drop the name of its cell
            return marshal.loads, (marshal.dumps(value),)
        if type(value).__module__.startswith("numba"):  # compiled again, since it may be timed
            return NotImplemented
        # Only inside a layer may things be left behind, as its framework's pickler does.
        if framework := layers.framework_of(value):
            with suppress(ImportError):  # where the assignment does not name that framework
                pickler = resolve_name(_LAYER_PICKLERS[framework])
                return loads, (pickler.dumps(value, self.scratch),)
        return super().reducer_override(value)
