"""What a result says and draws of each model."""

from collections.abc import Iterator
from dataclasses import replace

from cnngrader.grading.fits import joined_history
from cnngrader.grading.scores import margin, matching, seen_scores
from cnngrader.grading.topics.augmentation import augmentations
from cnngrader.grading.topics.comparisons import plain_rival
from cnngrader.grading.topics.metrics import result_metrics
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Augmentation, Examination, Model
from cnngrader.records.exhibits import Exhibits, ModelExhibits
from cnngrader.records.result import ModelSummary, SeenScore


def exhibits(work: Work) -> Exhibits:
    shown = [*filter(None, [plain_rival(work)]), *work.graded_models]
    return Exhibits(
        models=[_model_exhibits(work, model) for model in shown],
        absent=[role for role in work.assignment.roles if not work.about(role).chosen],
        cells=work.raw_evidence.cells,
    )


def model_summaries(work: Work, why: str) -> Iterator[ModelSummary]:
    for model in work.raw_evidence.models:
        network = model.examination.network
        summary = ModelSummary(
            label=_label(work, model),
            graded=_is_graded(work, model),
            parameters=network.parameters if network else None,
        )
        if summary.graded:
            summary.why, summary.accuracy = why, model.examination.accuracy
            summary.scores = _scores(work, model)
            if work.assignment.roles or work.assignment.part:
                summary.name = _name(work, model)
                if model.examination.is_measured:
                    summary.others = result_metrics(replace(work, chosen=model)).others
        yield summary


def _is_graded(work: Work, model: Model) -> bool:
    return any(model is other for other in work.graded_models)


def _roles(work: Work, model: Model) -> list[str]:
    return [role for role in work.assignment.roles if work.about(role).chosen is model]


def _name(work: Work, model: Model) -> str:
    """A loop's or a function's variable may hold it too, so the name of its role comes first."""
    names = [role for role in _roles(work, model) if role in model.names] or model.names[:1]
    name = " and ".join(f"`{name}`" for name in names or _roles(work, model)) or "A model"
    return f"{name} in {work.assignment.file_name}" if work.assignment.part else name


def _label(work: Work, model: Model) -> str:
    return f"{_name(work, model)} (code cell {model.cell})"


def _scores(work: Work, model: Model) -> list[SeenScore]:
    scores = seen_scores(replace(work, chosen=model))
    for row in work.assignment.rows_using("reported_accuracy"):
        answer = work.raw_evidence.answers.get(row.options["variable"])
        is_about_it = row.model in _roles(work, model) if row.model else model is work.chosen
        claim = answer.value if answer and is_about_it and not row.is_secret else None
        if isinstance(claim, int | float) and (source := matching(scores, claim)):
            source.title += f", your `{row.options['variable']}`"
    return scores


def _model_exhibits(work: Work, model: Model) -> ModelExhibits:
    evidence, data = work.raw_evidence, work.raw_evidence.data
    # Sealed figures are shown for graded models alone, or students would choose by them.
    measured = model.examination if _is_graded(work, model) else Examination()
    if model is work.chosen:
        measured = work.raw_examination  # which may be that of a submitted file
    fits = evidence.fits_of(model)
    is_cut = any(fit.was_cut for fit in fits)
    return ModelExhibits(
        label=_label(work, model),
        framework=evidence.framework,
        network=model.examination.network,
        history={} if is_cut else joined_history(fits),
        accuracy_target=_shown_option(work, model, "accuracy", "target"),
        training_ceiling=_shown_option(work, model, "training_accuracy", "ceiling"),
        classes=data.classes if data else [],
        confusion=measured.confusion,
        margin=margin(measured.accuracy, data.sealed_size)
        if data and measured.accuracy is not None
        else None,
        training_accuracy=measured.training_accuracy,
        mistakes=measured.mistakes,
        quality=measured.quality,
        inside=measured.inside,
        augmentations=[_captioned(work, model, each) for each in augmentations(evidence, model)],
    )


def _captioned(work: Work, model: Model, effect: Augmentation) -> Augmentation:
    """With each preview's class, where its label is known to stand for one."""
    evidence, data = work.raw_evidence, work.raw_evidence.data
    contents = (evidence.content(fit.training) for fit in evidence.fits_of(model))
    names = {
        label: data.classes[index]
        for content in filter(None, contents)
        for label, index in content.class_of_label.items()
        if data and index < len(data.classes)
    }
    previews = [
        each.model_copy(update={"caption": "" if each.label is None else names.get(each.label, "")})
        for each in effect.previews
    ]
    return effect.model_copy(update={"previews": previews})


def _shown_option(work: Work, model: Model, check: str, name: str) -> float | None:
    """A bound that the rubric sets for this model, unless students may not see it."""
    for row in work.assignment.rows_using(check):
        is_about_it = row.model in _roles(work, model) if row.model else model is work.chosen
        if is_about_it and not row.is_secret:
            return row.options.get(name)
    return None
