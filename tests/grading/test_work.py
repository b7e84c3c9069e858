"""What a check is told about a hand-written loop, unwatched training and the in-notebook check."""

import re

import pytest

from cnngrader.grading.registry import diagnose, known_findings
from cnngrader.records.evidence import Augmenter, Evidence
from tests.grading.records import (
    CHANGED_ONCE,
    PLAIN,
    VALIDATION,
    criteria,
    error,
    findings,
    fit,
    result,
    rubric,
    trained,
    work,
)

METHOD = ["validation-set", "cached-and-prefetched", "tested-once"]
OWN_CHECKS = """
def from_fit(work): return work.fit.epochs_asked > 99
def from_feed(work): return work.feed.size == 0
def from_evidence(work): return bool(work.evidence.cells)
def from_examination(work): return work.examination.accuracy == 1
def from_finding(work): return bool(work.finding("unscaled-inputs"))
def from_network(work): return any(layer.pretrained for layer in work.network.layers)
"""


def looped(*, loss="sparse_categorical_crossentropy", **fields):
    loop = fit(5, is_loop=True, **fields)
    loop.compilation.loss = loss
    evidence = trained(loop)
    evidence.feeds[PLAIN].kind = "batches"
    evidence.models[0].compilation = loop.compilation
    return evidence


def test_a_loop_earns_what_a_fit_does():
    by_fit, by_loop = criteria(trained(fit(5))), criteria(looped())
    assert {id: (row.status, row.score) for id, row in by_loop.items()} == {
        id: (row.status, row.score) for id, row in by_fit.items()
    }


@pytest.mark.parametrize(
    ("fields", "finding"),
    [
        ({"losses": [2, 1, 1, 1, None]}, "diverged"),
        ({"feed": CHANGED_ONCE}, "augmentation-frozen"),
        ({"feed": VALIDATION}, "trained-on-test-data"),
        ({"loss": "binary_crossentropy", "ending": "error"}, "labels-do-not-match-loss"),
        ({"pretrained": "base", "pretrained_trainable": 1}, "base-not-frozen"),
    ],
)
def test_messages_about_a_loop_speak_of_no_fit_or_compile(tmp_path, fields, finding):
    evidence = looped(**fields)
    evidence.augmenters = [Augmenter(kind="Generator", cell=2, is_generator=True)]
    assert findings(evidence)[finding].where == "the training loop in code cell 4"
    for graded in result(evidence), result(evidence, rubric(tmp_path, "output-fits-loss", *METHOD)):
        assert not re.findall(r"`fit`|[Cc]ompile\b", graded.model_dump_json())


@pytest.mark.parametrize("check", METHOD)
def test_what_a_loop_can_do_unseen_goes_to_review(tmp_path, check):
    task = rubric(tmp_path, check)
    assert criteria(trained(fit(5)), task)[check].status == "failed"
    assert criteria(looped(), task)[check].reason == "review"


def test_a_loop_that_failed_is_not_told_to_compile(tmp_path):
    task = rubric(tmp_path, "output-fits-loss")
    for failure, words in (
        (error("TypeError", "bad step", would_train=True), "bad step"),
        (error("ValueError", "You must call `compile()`", would_train=True), "never compiled"),
    ):
        evidence = trained(errors=[failure])
        evidence.models[0].compilation = None
        assert words in criteria(evidence, task)["output-fits-loss"].message


@pytest.mark.parametrize("watched", [[], [fit(5)]])
def test_training_that_we_could_not_follow_goes_to_review(tmp_path, watched):
    evidence = trained(*watched)
    evidence.models[0].unwatched_training, evidence.models[0].compilation = True, None
    rows = criteria(evidence) | criteria(evidence, rubric(tmp_path, "output-fits-loss"))
    ids = ["regularized", "training-data", "accuracy", "training-accuracy", "output-fits-loss"]
    assert [rows[id].reason for id in ids] == ["review"] * 5
    assert rows["convolutions"].status == "passed"


def test_a_model_with_unwatched_training_is_not_passed_over_for_a_watched_one():
    evidence = trained(fit(5))
    unwatched = evidence.models[0].model_copy(update={"fits": [], "unwatched_training": True})
    evidence.models.insert(0, unwatched)
    assert work(evidence).chosen is unwatched


def in_memory(**fields):
    model = trained().models[0]
    examination = type(model.examination)(network=model.examination.network)
    model = model.model_copy(update={"examination": examination, **fields})
    return Evidence(mode="inline", confined=False, wanted={}, models=[model])


@pytest.mark.parametrize("top", ['dataset = "patterns"', ""])
def test_inline_an_own_check_is_open_if_it_needs_a_watched_run(tmp_path, top):
    names = re.findall(r"def (\w+)", OWN_CHECKS)
    task = rubric(tmp_path, *names, top=top, checks=OWN_CHECKS)
    statuses = {id: (row.status, row.reason) for id, row in criteria(in_memory(), task).items()}
    assert statuses.pop("from_network") == ("failed", None)
    assert set(statuses.values()) == {("ungraded", "quick")}


def test_inline_nobody_knows_which_layers_are_pretrained(tmp_path):
    task = rubric(tmp_path, "from_network", top='weights = ["mobilenet-v2"]', checks=OWN_CHECKS)
    assert criteria(in_memory(), task)["from_network"].reason == "quick"


def test_inline_a_model_that_a_loop_may_train_is_not_failed_for_its_loss(tmp_path):
    task = rubric(tmp_path, "output-fits-loss")
    assert criteria(in_memory(compilation=None), task)["output-fits-loss"].reason == "quick"


def test_inline_only_findings_about_the_network_are_looked_for():
    looked_for = known_findings().keys() - diagnose(work(in_memory())).undiagnosed
    assert looked_for == {
        "softmax-with-logits",
        "softmax-before-cross-entropy",
        "softmax-twice",
        "no-nonlinearity",
    }
