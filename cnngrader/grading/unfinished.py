"""What failed statements left unfinished, so that nothing is said of what they would have done.

For each such error, the work is looked at again with that part unknown. A finding or a loss that
does not survive this belongs to the error. That changes what a student is told, never their points.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from cnngrader.grading.blame import LeftOut, Missing, Ungraded
from cnngrader.grading.choice import meets_rules
from cnngrader.grading.registry import diagnose, for_review
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Error, Evidence, Examination, Fit, Model, Record
from cnngrader.records.result import Finding

MOST_ERRORS = 8  # each costs another look for every finding
_OF_THE_NETWORK = {"network", "problem", "own_code", "input_range", "reverses_colours"}


@dataclass(frozen=True)
class Unfinished:
    error: Error
    effect: str  # on the grade, as a sentence
    work: Work  # with what the statement would have done left unknown

    def explains(self, points: float, points_for: Callable[[Work], float]) -> bool:
        """Whether a criterion that earned `points` might have earned more."""
        try:
            return points_for(self.work) > points
        except (Missing, Ungraded, LeftOut):
            return True
        except Exception:  # an assignment's own check need not expect such gaps
            return False


def left_unfinished(work: Work) -> list[Unfinished]:
    """`work` has its findings already."""
    found = (each for error in work.raw_evidence.errors for each in _unfinished(work, error))
    return [replace(each, work=_diagnosed(each.work, work)) for each in islice(found, MOST_ERRORS)]


def sound_findings(work: Work, unfinished: list[Unfinished]) -> list[Finding]:
    return [
        finding
        for finding in work.findings
        if all(finding in each.work.findings for each in unfinished)
    ]


def lost_later_training(work: Work, error: Error) -> bool:
    """Whether the statement would have trained on after the graded model, and changed the grade."""
    evidence, model = work.raw_evidence, work.chosen
    if not model or not model.fits or work.role or not _would_have_trained(evidence, error):
        return False
    fits_before = error.fits_before or 0
    if fits_before <= model.fits[-1] or _ended_by(evidence, error) in evidence.fits_of(model):
        return False
    # Trained or not, a later model that breaks the architecture rules would be passed over.
    later = [replace(work, chosen=each) for each in _later_models(evidence, model)]
    return not later or any(map(meets_rules, later)) or not meets_rules(work)


def _diagnosed(unknown: Work, work: Work) -> Work:
    """No error excuses what a person should review."""
    kept = {finding.id for finding in (*diagnose(unknown).findings, *for_review(work.findings))}
    return replace(unknown, findings=[finding for finding in work.findings if finding.id in kept])


def _unfinished(work: Work, error: Error) -> Iterator[Unfinished]:
    evidence = work.raw_evidence
    if _would_have_trained(evidence, error):
        yield _lost_training(work, error)
    elif error.would_freeze and (later := evidence.fits[error.fits_before :]):
        fits = _changed(evidence.fits, later[:1], pretrained_trainable=0)
        yield Unfinished(error, "So the base was not frozen.", _with(work, fits=fits))
    elif error.would_switch_mode:
        slips = [
            slip
            for slip in evidence.slips
            if slip.name != "scored-in-training-mode" or slip.cell < error.cell
        ]
        yield Unfinished(error, "So the model stayed in training mode.", _with(work, slips=slips))


def _lost_training(work: Work, error: Error) -> Unfinished:
    evidence, model = work.raw_evidence, work.chosen
    # Any spare augmenter may have been meant for it.
    used = _changed(evidence.augmenters, evidence.augmenters, used_in_training=True)
    unknown, effect = _with(work, augmenters=used), "So that training did not happen."
    if (fit := _ended_by(evidence, error)) and any(fit is each for _, each in work.graded_fits):
        unknown = _as_if_cut(unknown, fit)
        effect = "That ended the training early, so a half-trained model was judged."
    elif model and lost_later_training(work, error):
        root, later = evidence.root(error), _later_models(evidence, model)
        if later or root.would_build or root.in_model_code:
            unknown = replace(unknown, chosen=later[-1] if later else None)
            effect = f"So an earlier model was judged: {model.label}."
        elif fit or root is error:
            unknown = _as_if_cut(unknown, evidence.fits_of(model)[-1])
            effect = "So your model was judged without that training."
    return Unfinished(error, effect, unknown)


def _would_have_trained(evidence: Evidence, error: Error) -> bool:
    """A function that trained to the end, and failed afterwards, lost no training."""
    is_training = error.would_train and not error.only_resembles_training
    return bool(_ended_by(evidence, error)) or (is_training and not error.after_training)


def _ended_by(evidence: Evidence, error: Error) -> Fit | None:
    begun = evidence.fits[: error.fits_before or 0] if error.after_training else []
    return next((fit for fit in begun[-1:] if fit.ending == "error"), None)


def _later_models(evidence: Evidence, model: Model) -> list[Model]:
    return [each for each in evidence.models if each.fits_before > model.fits[-1] and not each.fits]


def _as_if_cut(work: Work, fit: Fit) -> Work:
    """As in quick mode, where what a model has learned says nothing."""
    evidence = work.raw_evidence

    def unmeasured(model: Model) -> Model:
        if not any(each is fit for each in evidence.fits_of(model)):
            return model
        kept = {name: getattr(model.examination, name) for name in _OF_THE_NETWORK}
        return model.model_copy(update={"examination": Examination(**kept)})

    models = list(map(unmeasured, evidence.models))
    pairs = zip(evidence.models, models, strict=True)
    chosen = next((new for old, new in pairs if old is work.chosen), None)
    fits = _changed(evidence.fits, [fit], ending="quick")
    return replace(_with(work, fits=fits, models=models), chosen=chosen)


def _changed[R: Record](records: list[R], which: list[R], **fields: object) -> list[R]:
    ids = set(map(id, which))
    return [each.model_copy(update=fields) if id(each) in ids else each for each in records]


def _with(work: Work, **fields: object) -> Work:
    return replace(work, raw_evidence=work.raw_evidence.model_copy(update=fields))
