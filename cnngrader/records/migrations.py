"""Brings what earlier releases stored up to today's formats."""

import copy
import re
from typing import Any

from cnngrader.common.files import fingerprint

# Format 1 knew a layer by its Keras class, and a failed statement by its text.
_VARIANTS = {
    **dict.fromkeys(["Add", "Concatenate"], "merge"),
    **dict.fromkeys(["TorchModuleWrapper", "JaxLayer", "FlaxLayer"], "foreign"),
    "ZeroPadding2D": "padding",
    "GaussianNoise": "noise",
    "Normalization": "standardization",
}
_STATEMENTS = {
    "would_build": r"\.(compile|add)\(|\b(Sequential|Model)\(",
    "would_evaluate": r"\.evaluate\(",
    "would_load_weights": "load_weights",
}
_OWN_LOOP = r"(?m)^[^#\n]*\.(apply_gradients|stateless_apply|train_on_batch)\("


def evidence_from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 2 records as facts what format 1 left the scoring to read in names and text."""
    try:
        return _evidence_2(copy.deepcopy(stored))
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"this is not evidence of format 1: {error!r}") from error


def _evidence_2(evidence: dict[str, Any]) -> dict[str, Any]:
    evidence.pop("backend", None)
    evidence["logs"] = {"kernel": log} if (log := evidence.pop("log", "")) else {}
    for feed in evidence.get("feeds", []):
        feed.pop("augmenter", None)
    for error in evidence.get("errors", []):
        error |= {name: bool(re.search(by, error["statement"])) for name, by in _STATEMENTS.items()}
        error["would_use_gpu"] = bool(re.search("(?i)gpu|physical_dev", error["traceback"]))
    for augmenter in evidence.get("augmenters", []):
        augmenter["is_generator"] = augmenter["kind"] == "ImageDataGenerator"
    code = [cell for cell in evidence.get("cells", []) if cell["kind"] == "code"]
    models = evidence.get("models", [])
    for examination in (evidence.get("submitted"), *(each.get("examination") for each in models)):
        for layer in ((examination or {}).get("network") or {}).get("layers", []):
            layer["variant"] = _VARIANTS.get(layer["kind"])
    for model in models:  # a loop was not watched, and must not pass for no training at all
        if not model.get("fits") and any(re.search(_OWN_LOOP, cell["source"]) for cell in code):
            model["unwatched_training"] = True
    _calls_as_trials(evidence)
    faults = evidence.get("faults", [])
    return evidence | {
        "format": 2,
        "faults": [fault for fault in faults if not fault.startswith("saving ")],
        "unsaved": [fault for fault in faults if fault.startswith("saving ")],
        "drew_images": [cell["number"] for cell in code if "imshow" in cell["source"]][:200],
    }


def _calls_as_trials(evidence: dict[str, Any]) -> None:
    calls, wanted = evidence.pop("calls", {}), evidence["wanted"]
    evidence["trials"], wanted["trials"] = {}, {}
    for name, cases in wanted.pop("calls", {}).items():
        wanted["trials"][key := fingerprint(name, cases)] = [name]
        if name in calls:
            lost = [{"doubt": "it could not be taken out of the notebook"}] * len(cases)
            tried = [_case(name, **call) for call in calls[name]]
            evidence["trials"][key] = {"cases": [*tried, *lost[len(tried) :]]}


def _case(name: str, arguments: dict[str, Any], **outcome: Any) -> dict[str, Any]:
    given = ", ".join(f"{argument}={value!r}" for argument, value in arguments.items())
    return {"calls": [f"{name}({given})"], **outcome}


def exhibits_by_model(stored: dict[str, Any]) -> dict[str, Any]:
    """Gradebooks once held the curves of each graded model, and the figures of the last alone."""
    *earlier, last = stored["curves"] or [{}]
    previews = [{"previews": stored["augmentation"][-4:]}] if stored["augmentation"] else []
    return stored | {"models": [*earlier, stored | last | {"augmentations": previews}]}
