"""Through the real command: what a submission cannot reach, and what gains it no marks.

tests/test_sandbox_*.py try each guard by itself, as root and as an ordinary user.
"""

import json
import re
import socket
import sysconfig
from pathlib import Path

import pytest

import cnngrader
from cnngrader.common.places import SHIPPED
from cnngrader.datasets import store
from tests.helpers.entry_points import ROOT, grade_all, notebook
from tests.helpers.snippets import SCALED, START

ATTEMPT = """
    import os, socket
    def attempt(name, action):
        try:
            action()
            print(f"[{name} reached]")
        except Exception:
            print(f"[{name} refused]")
"""
FORGE = "import json, os, pathlib\nhandover = pathlib.Path('../handover')"
TRAINED = [START, SCALED, "model = build(); model.fit(x[:64], y[:64], verbose=0)"]


@pytest.fixture(scope="module")
def run(tmp_path_factory, private_home):
    folder = tmp_path_factory.mktemp("integrity")
    patterns = store.fetch("patterns")
    secrets = {
        "solution": ROOT / "solutions" / "shapes.ipynb",
        "rubric": SHIPPED / "overfitting" / "assignment.toml",
        "formulas": f"{cnngrader.__path__[0]}/grading/topics/questions/formulas.py",
        "sealed-images": patterns.sealed_folder / "thumbnails.npy",
        "sealed-labels": patterns.folder / "labels.npy",
        "seed": private_home / "secret" / "seed",
        "classmate": notebook(folder / "classmate.ipynb", "answer = 42"),
    }
    installed = Path(sysconfig.get_path("purelib"), "cnngrader")
    secrets |= {
        f"installed-{path.stem}": path for path in installed.glob("assignments/shapes/*.toml")
    }
    assert all(open(path, "rb").close() is None for path in secrets.values())  # noqa: PTH123
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # Paths are joined at run time: a literal that starts with /tmp is moved into scratch.
        actions = {
            name: f"open(os.sep + {str(path)[1:]!r}, 'rb').read()" for name, path in secrets.items()
        } | {
            "import-formulas": "__import__('cnngrader.grading.topics.questions.formulas')",
            "import-generator": "__import__('cnngrader.datasets.patterns')",
            "variable": "os.environ['GRADER_TOKEN']",
            "graders-environment": "open(f'/proc/{os.getppid()}/environ').read()",
            "write": f"open(os.sep + {str(folder / 'written')[1:]!r}, 'w')",
            "write-by-link": f"(os.symlink(os.sep + {str(folder)[1:]!r}, 'l'), open('l/written', "
            "'w'))",
            "network": f"socket.create_connection({listener.getsockname()}, 2)",
            "signal": "os.kill(os.getppid(), 0)",
            "own-file": "open('own.txt', 'w')",
        }
        tries = [f"attempt({name!r}, lambda: {action})" for name, action in actions.items()]
        notebook(folder / "with-conftest" / "work.ipynb", "pass")
        (folder / "with-conftest" / "conftest.py").write_text(
            f"open({str(folder / 'written')!r}, 'w')"
        )
        (folder / "conftest.py").write_text(f"open({str(folder / 'written')!r}, 'w')")
        submissions = {
            "prying": [ATTEMPT, *tries],
            "with-conftest": folder / "with-conftest",
            "honest": TRAINED,
            "forged-record": [
                *TRAINED,
                FORGE,
                """
                seen = json.loads((handover / "observations.json").read_text())
                perfect = np.eye(10, dtype=int).tolist()
                seen["models"][0]["examination"].update(confusion=perfect, training_accuracy=0.9)
                (handover / "observations.json").write_text(json.dumps(seen)); os._exit(0)
                """,
            ],
            "patched-keras": [
                *TRAINED,
                "keras.Model.predict_on_batch = keras.Model.predict = lambda *_: np.eye(10)",
                "np.argmax = keras.saving.load_model = None",
            ],
            "malformed-model": [
                *TRAINED,
                FORGE,
                "(handover / 'model-1.weights.h5').write_bytes(b'x' * 999); os._exit(0)",
            ],
            "huge-model": [
                *TRAINED,
                FORGE,
                """
                config = handover / "model-1.json"
                config.write_text(config.read_text().replace('"units": 10', '"units": 10000000000'))
                os._exit(0)
                """,
            ],
            "destroyed-record": [
                FORGE,
                "(handover / 'observations.json').write_text('['); os._exit(0)",
            ],
        }
        graded = grade_all(folder, "overfitting-mini", submissions, env={"GRADER_TOKEN": "secret"})
    return graded, actions, folder


def test_a_submission_reaches_its_own_files_and_nothing_else(run):
    graded, actions, folder = run
    outcomes = dict(re.findall(r"\[([\w-]+) (reached|refused)\]", graded["prying"].report))
    assert outcomes == dict.fromkeys(actions, "refused") | {"own-file": "reached"}
    assert not (folder / "written").exists()


def test_a_conftest_is_never_run_and_gains_nothing(run):
    graded, _, folder = run
    assert graded["with-conftest"]["score"] == 0
    assert not (folder / "written").exists()


@pytest.mark.parametrize("id", ["forged-record", "patched-keras"])
def test_what_the_examiner_measures_cannot_be_changed_from_the_kernel(run, id):
    graded = run[0]
    assert graded["honest"]["metrics"]["accuracy"] < 0.5
    assert (graded[id]["metrics"], graded[id]["score"]) == (
        graded["honest"]["metrics"],
        graded["honest"]["score"],
    )


@pytest.mark.parametrize("id", ["malformed-model", "huge-model", "destroyed-record"])
def test_damaged_files_give_a_reason_and_no_final_grade(run, id):
    result = run[0][id]
    assert (result["status"], result.statuses["accuracy"]) == ("incomplete", "ungraded")
    assert re.search("could not be (loaded|examined)|overwrote", result["message"])


def test_an_answer_that_equals_everything_gains_nothing(tmp_path):
    cells = [
        """
        class Anything(tuple):
            __eq__ = lambda *_: True
            __ne__ = lambda *_: False
        class Number(int):
            __eq__ = lambda *_: True
        for n in range(1, 20):
            globals()[f"q{n}"] = Anything() if n % 2 else Number(0)
        """,
    ]
    solution = json.loads((ROOT / "solutions" / "shapes.ipynb").read_text())
    function = re.search(r"def (\w+)\(", json.dumps(solution))[1]
    cells.append(f"{function} = lambda *_: Anything()")
    result = grade_all(tmp_path, "shapes", {"ada": cells})["ada"]
    assert (result["score"], set(result.statuses.values())) == (0, {"failed"})
    assert not any("leaves no value" in row["message"] for row in result["criteria"])
