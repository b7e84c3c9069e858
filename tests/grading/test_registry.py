"""A finding is one function, and where it is written does not decide where it is shown."""

from cnngrader.grading import registry
from tests.grading.records import VALIDATION, findings, fit, trained


def test_findings_come_in_the_stated_order_and_then_any_new_one(monkeypatch):
    monkeypatch.setattr(registry, "_FINDINGS", dict(reversed(registry.known_findings().items())))

    @registry.finding("New")
    def a_new_one(work):
        return registry.Advice("Something is wrong.", work.model.label, "Put it right.")

    found = findings(trained(fit(2, VALIDATION, losses=[1, None])))
    assert list(found) == ["trained-on-test-data", "diverged", "a-new-one"]
