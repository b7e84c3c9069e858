"""The action's own steps, run as a runner would run them, and the workflows that use it."""

import base64
import json
import re
import shutil
import sys

import pytest
import yaml

from tests.helpers.entry_points import ROOT, notebook
from tests.helpers.platforms import (
    SUBMISSIONS,
    checkout,
    commands_in,
    offline_python,
    outputs_in,
    package,
    quiz,
    run,
)
from tests.helpers.sandboxes import needs_confinement

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
EXPRESSION = re.compile(r"\$\{\{ (.+?) \}\}")


class Job:
    """Runs the shell steps. Of the others it notes the inputs, and fakes the outputs."""

    def __init__(self, action, workspace, temp, *, cached, python=sys.executable, env=(), **inputs):
        defaults = {name: each.get("default", "") for name, each in ACTION["inputs"].items()}
        self.values = {f"inputs.{name}": text for name, text in (defaults | inputs).items()} | {
            "github.action_path": str(action),
            "runner.temp": str(temp),
            "steps.python.outputs.python-path": str(python),
            "steps.cache.outputs.cache-hit": "true" if cached else "",
        }
        self.log, self.failed, self.used = "", False, {}
        summary, output = temp / "summary", temp / "output"
        summary.write_text("")
        for step in yaml.safe_load((action / "action.yml").read_text())["runs"]["steps"]:
            if not self._holds(step.get("if", "")):
                continue
            if "uses" in step:
                self.used[step["uses"].partition("@")[0]] = self._filled(step["with"])
                continue
            output.write_text("")
            done = run(
                *("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]),
                cwd=self._filled(step)["working-directory"],
                GITHUB_WORKSPACE=workspace,
                GITHUB_OUTPUT=output,
                GITHUB_STEP_SUMMARY=summary,
                RUNNER_TEMP=temp,
                **self._filled(step["env"]) | dict(env),
            )
            self.log += done.stdout
            self.failed |= bool(done.returncode)
            for name, text in outputs_in(output).items():
                self.values[f"steps.{step['id']}.outputs.{name}"] = text
        self.summary = summary.read_text()
        self.outputs = self._filled({name: o["value"] for name, o in ACTION["outputs"].items()})

    def _filled(self, table):
        return {
            key: EXPRESSION.sub(lambda found: self.values.get(found[1], ""), str(text))
            for key, text in table.items()
        }

    def _holds(self, condition):
        comparisons = re.findall(r"(\S+) ([!=])= '(\w*)'", condition)
        return (not self.failed or "!cancelled()" in condition) and all(
            (self.values.get(name, "") == text) == (sign == "=") for name, sign, text in comparisons
        )


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A first push, of good work, which installs the package's own wheel."""
    base = tmp_path_factory.mktemp("github")
    action = (
        package(quiz(base / "quiz"), "github", base / "out", "--action-repo=a/b@main") / "grader"
    )
    shutil.rmtree(base / "quiz")
    temp = base / "temp dir"
    python = offline_python(temp / "cnngrader" / "venv")
    work = checkout(base / "work", SUBMISSIONS["good"][0])
    return Job(action, work, temp, cached=False), action, temp, python


@needs_confinement
def test_good_work_passes_and_fills_the_cache(first):
    job, *_ = first
    assert not job.failed, job.log
    assert (job.outputs["status"], job.outputs["score"], job.outputs["max-score"]) == (
        "graded",
        "10",
        "10",
    )
    assert commands_in(job.log) == ["::notice title=Score::10 of 10 points."]
    assert job.used["actions/cache/save"] == job.used["actions/cache/restore"]
    assert job.used["actions/cache/save"]["key"].startswith("cnngrader-")


@needs_confinement
@pytest.mark.parametrize("kind", ["wrong", "crashing"])
def test_bad_work_fails_the_job_and_still_gets_everything(first, tmp_path, kind):
    cells, score = SUBMISSIONS[kind]
    job = Job(first[1], checkout(tmp_path, cells), first[2], cached=True)

    assert job.failed
    assert job.outputs["score"] == str(score)
    assert f"**Score: {score} of 10 points.**" in job.summary
    uploaded = first[2] / job.used["actions/upload-artifact"]["path"]
    assert (uploaded / "report.html").is_file()
    reported = json.loads(base64.b64decode(job.outputs["result"]))
    assert (reported["status"], reported["max_score"]) == ("fail", 10)
    assert sum(test["score"] for test in reported["tests"]) == score
    assert not commands_in("\n".join(str(v) for test in reported["tests"] for v in test.values()))
    assert [line.split("::")[1] for line in commands_in(job.log)] == [
        "notice title=Score",
        {
            "wrong": "error title=My own check (0 / 4)",
            "crashing": "error title=Error in code cell 2",
        }[kind],
    ]
    assert "##[" not in job.log


@needs_confinement
def test_the_root_action_grades_a_shipped_assignment_whatever_the_repository_holds(first, tmp_path):
    name = "it's $(touch hit) `touch hit`.ipynb"
    notebook(checkout(tmp_path, []) / name, "q1 = (26, 26, 32)")
    job = Job(ROOT, tmp_path, first[2], cached=True, assignment="shapes", submission=name)
    assert (job.outputs["score"], job.outputs["max-score"]) == ("8", "100")
    assert not (ROOT / "hit").exists()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"assignment": "quiz"}, "assignment: choose from"),
        ({"submission": "link.py"}, "leads out of the repository"),
        ({"mode": "fast"}, "mode: Input should be 'full'"),
    ],
)
def test_a_bad_input_is_named_and_gives_no_score(first, tmp_path, inputs, message):
    (checkout(tmp_path, []) / "link.py").symlink_to(first[1] / "bundle" / "order.json")
    job = Job(first[1], tmp_path, first[2], cached=True, **inputs)
    assert job.failed
    assert message in job.log
    assert not any(job.outputs.values())


def test_an_installed_copy_packages_the_same_as_a_checkout(first, tmp_path):
    _, action, _, python = first
    done = run(python, "-Im", "cnngrader", "package", "shapes", "--for=github", cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    again = tmp_path / "shapes-github" / "template" / ".github" / "cnngrader"
    (wheel,) = action.glob("bundle/*.whl")
    assert (again / "bundle" / wheel.name).read_bytes() == wheel.read_bytes()
    assert (again / "action.yml").read_bytes() == (ROOT / "action.yml").read_bytes()


@pytest.mark.parametrize(("name", "extra"), [("shapes", False), ("overfitting-mini-torch", True)])
def test_the_root_action_installs_pytorch_where_it_is_needed(first, tmp_path, name, extra):
    (python := tmp_path / "python").write_text('#!/bin/sh\necho "$@"')  # shows its arguments
    python.chmod(0o755)
    (step,) = (step for step in ACTION["runs"]["steps"] if "Install" in step.get("name", ""))
    variables = {"PYTHON": python, "RUNNER_TEMP": first[2], "ASSIGNMENT": name}
    done = run("bash", "-e", "-c", step["run"], cwd=ROOT, **variables)
    assert (done.returncode, "install --quiet .[torch]" in done.stdout) == (0, extra), done.stdout


def test_no_expression_is_pasted_into_a_script():
    scripts = [step["run"] for step in ACTION["runs"]["steps"] if "run" in step]
    assert scripts
    assert not any("${{" in script for script in scripts)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_actionlint_accepts_the_workflows(tmp_path):
    repository = package("shapes", "github", tmp_path / "plain") / "template"
    workflows = repository / ".github" / "workflows"
    for name, options in {
        "quick": ["--quick", "--runs-on=self-hosted,linux", "--action-repo=a/b@v1"],
        "classroom": ["--reporter"],
    }.items():
        made = package("shapes", "github", tmp_path / name, *options)
        shutil.copy(made / "template/.github/workflows/cnngrader.yml", workflows / f"{name}.yml")
    # The manual's example, held to the action's real inputs and outputs.
    example = re.search(r"```yaml\n(.+?)```", (ROOT / "docs/platforms.md").read_text(), re.S)[1]
    local = re.sub(r"OWNER/cnngrader@\w+", "./.github/cnngrader", example)
    (workflows / "manual.yml").write_text(local)
    # actionlint does not read a composite action's steps, so they become a workflow's.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    (workflows / "steps.yml").write_text(
        yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}})
    )
    (repository / ".git").mkdir()
    done = run("actionlint", "-verbose", cwd=repository)
    assert done.returncode == 0, done.stdout
    assert "0 errors in 5 files" in done.stdout
