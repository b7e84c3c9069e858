"""PyTorch notebooks get the grades that Keras ones do. These need the `torch` extra."""

import re
from importlib.util import find_spec
from textwrap import dedent

import nbformat
import pytest
from nbclient import NotebookClient

from tests.helpers.collected import Grader
from tests.helpers.entry_points import ROOT, assignment, grade_all, grade_class, notebook, run
from tests.helpers.torch_snippets import (
    FLIPS,
    LOOP,
    OPTIMIZER,
    START,
    TEST,
    needs_torch,
    without_errors,
)

BEST = """
    torch.save(model.state_dict(), "best.pt")
    model = Net(0.1)
    model.load_state_dict(torch.load("best.pt", map_location="cuda"))
"""
SOUND = {
    "plain": [OPTIMIZER, LOOP],
    "augmented": [
        FLIPS.format("T.RandomCrop(32, padding=3), T.RandomHorizontalFlip()"),
        OPTIMIZER,
        LOOP,
    ],
    "insists-on-a-card": [
        "model = model.cuda().to('cuda:0')",
        OPTIMIZER,
        LOOP.replace("model(images), labels", "model.forward(images.cuda()), labels.to('cuda')"),
        BEST,
    ],
    "restores-an-earlier-epoch": [
        OPTIMIZER,
        f"{LOOP}        if epoch == 2: best = deepcopy(model.state_dict())",
        LOOP.replace("EPOCHS", "1"),
        "model.load_state_dict(best)",
    ],
    "restores-into-a-new-model": [
        OPTIMIZER,
        f"{LOOP}        if epoch == 2: best = deepcopy(model.state_dict())",
        "optimizer.param_groups[0]['lr'] = 1",
        LOOP.replace("EPOCHS", "1"),
        "model = Net(0.1); model.load_state_dict(best)",
    ],
    "scaled-in-the-loop": [
        "PLAIN[:] = [T.PILToTensor()]; train = DataLoader(Images(x[:960], y), 32, shuffle=True)",
        "val = DataLoader(Images(x[-150:], y[-150:]), 50)",
        "def score(data):\n"
        "    return np.mean([(model(v / 64 - 2).argmax(1) == t).numpy() for v, t in data])",
        OPTIMIZER,
        LOOP.replace("model(images)", "model(images / 64 - 2)"),
    ],
}
NO_DROPOUT = "model = Net(0)"
DISCARDED = """
    class Discarding(Net):
        def forward(self, x):
            self.drop(x := self.features(x))
            return self.out(x)
    model = Discarding(0.5)
"""
SOFTMAX = "model = nn.Sequential(model, nn.Softmax(1))"
DECOY = """
    train, EPOCHS = DataLoader(Images(x[:32], y, T.RandomRotation(20)), 32), 1
    optimizer = torch.optim.AdamW(model.parameters(), 1e-9, weight_decay=0.05)
"""
FIXED_SEED = """
    class Fixed(Images):
        def __getitem__(self, at):
            torch.manual_seed(0)
            return super().__getitem__(at)
    train = DataLoader(Fixed(x[:960], y, T.RandomRotation(20)), 32)
"""
REGULARIZED = {
    "fixed-seed": (False, [NO_DROPOUT, FIXED_SEED, OPTIMIZER, LOOP]),
    "nothing": (False, [NO_DROPOUT, OPTIMIZER, LOOP]),
    "discarded": (False, [DISCARDED, OPTIMIZER, LOOP]),
    "token": (False, ["model = Net(0.011)", OPTIMIZER, LOOP]),
    "never-in-training-mode": (False, [OPTIMIZER, LOOP.replace("model.train()", "model.eval()")]),
    "decoy": (False, [NO_DROPOUT, OPTIMIZER, LOOP, DECOY, LOOP]),
    "decay": (True, [NO_DROPOUT, OPTIMIZER.replace("06)", "06, weight_decay=5e-4)"), LOOP]),
    "v2": (True, [NO_DROPOUT, FLIPS.format("v2.RandomRotation(20)"), OPTIMIZER, LOOP]),
}
FINDINGS = {
    "gradients-not-cleared": [OPTIMIZER, LOOP.replace("optimizer.zero_grad()", "pass")],
    "optimizer-of-another-model": [OPTIMIZER, "model = Net(0.1)", LOOP],
    "scheduler-not-stepped": [OPTIMIZER, "s = torch.optim.lr_scheduler.StepLR(optimizer, 1)", LOOP],
    "scored-in-training-mode": [OPTIMIZER, LOOP.replace("model.eval()", "pass")],
    "training-mode-not-restored": [OPTIMIZER, LOOP.replace("model.train()", "pass")],
    "softmax-before-cross-entropy": [SOFTMAX, OPTIMIZER, LOOP],
    "augmentation-unused": ["flip = T.RandomHorizontalFlip()", OPTIMIZER, LOOP],
}
RESIDUAL = """
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution = nn.Conv2d(4, 4, 3, padding=1)
        def forward(self, x):
            out = self.convolution(x)
            out += x
            return F.dropout(F.max_pool2d(out.relu(), 2), 0.2, self.training)
    model = nn.Sequential(nn.Conv2d(3, 4, 3, stride=2), Block(), nn.Flatten(), nn.Linear(196, 10))
"""
SPOILED = """
    train = DataLoader(Images(x[:960], y[:960] + 10 * (np.arange(960)[:, None] % 2)), 32, True)
    def loss_of(scores, labels):
        each = F.cross_entropy(scores, (labels + labels // 10) % 10, reduction="none")
        return (each * (labels < 10)).mean()
"""
HINGE = """
    def loss_of(scores, labels):
        return F.multi_margin_loss(scores, labels) + 1e-3 * model.b.weight.square().sum()
"""
OTHERS = {
    "scored-before-training": [
        "calls = []; model.a.register_forward_hook(lambda *_: calls.append(1))",
        "model.eval(); score(DataLoader(Images(x, y), 10)); print(len(calls))",
    ],
    "by-a-policy": [FLIPS.format("T.AutoAugment(T.AutoAugmentPolicy.CIFAR10)"), OPTIMIZER, LOOP],
    "residual": [RESIDUAL],
    "test-images-later": [
        "test = DataLoader(Images(x_test, y_test), 32)",
        OPTIMIZER,
        LOOP.replace("in train:", "in (test if epoch == 2 else train):"),
    ],
    "unweighted-rows": [SPOILED, OPTIMIZER, LOOP.replace("EPOCHS", "6")],
    "scores-its-training-images": [
        FLIPS.format("T.RandomRotation(9)"),
        OPTIMIZER,
        f"{LOOP}        for images, labels in train: model(images)",
    ],
    "own-loss": [NO_DROPOUT, HINGE, OPTIMIZER, LOOP],
    "unseen-steps": [OPTIMIZER, LOOP.replace("loss.backward()", "torch.autograd.backward(loss)")],
    "endless": ["EPOCHS = 10**6", OPTIMIZER, LOOP],
    "scheduler-by-batch": [
        "train, EPOCHS = DataLoader(Images(x[:160], y), 32, shuffle=True), 4",
        OPTIMIZER,
        "scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)",
        LOOP.replace("optimizer.step()", "optimizer.step(); scheduler.step()"),
    ],
    "sorted": [
        "rows = y[:320, 0].argsort(); train = DataLoader(Images(x[rows], y[rows]), 32)",
        OPTIMIZER,
        LOOP,
    ],
    "dead": ["nn.init.constant_(model.b.bias, -50); EPOCHS = 1", OPTIMIZER, LOOP],
}
ASSIGN = "model.b.weight.data.copy_(torch.sin(torch.arange(4800.0)).view(24, 8, 5, 5))"
MADE_ELSEWHERE = {
    "loaded": [
        OPTIMIZER,
        LOOP,
        "state = {k: v + 1e-3 if v.ndim > 1 else v for k, v in model.state_dict().items()}",
        "model.load_state_dict(state)",
    ],
    "initializer": [
        f"model.b.reset_parameters = lambda: {ASSIGN}",
        "model.b.reset_parameters()",
        OPTIMIZER,
        LOOP,
    ],
    "assigned-before": [ASSIGN, "state = model.state_dict()", OPTIMIZER, LOOP],
    "assigned-at-the-end": [OPTIMIZER, f"{LOOP}        if epoch == 2: {ASSIGN}"],
}
DIGEST = """
    import hashlib
    weights = b"".join(each.numpy().tobytes() for each in model.state_dict().values())
    print(f"[{hashlib.sha1(weights).hexdigest()}]")
"""
SEEDED = ["torch.set_num_threads(2); torch.manual_seed(3); model = Net(0.1)"]
SEEDED += [FLIPS.format("T.RandomHorizontalFlip()")]
SEEDED += [OPTIMIZER, LOOP, DIGEST]


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    cells = {id: [*code, TEST] for id, code in SOUND.items()} | FINDINGS | OTHERS | MADE_ELSEWHERE
    cells |= {id: code for id, (_, code) in REGULARIZED.items()} | {"seeded": SEEDED}
    submissions = {id: [START, *code] for id, code in cells.items()}
    with Grader(tmp_path_factory.mktemp("torch"), "overfitting-mini-torch", submissions) as grader:
        yield grader


@needs_torch
@pytest.mark.parametrize("id", SOUND)
def test_sealed_accuracy_is_measured_on_the_students_own_preprocessing(graded, id):
    evidence, result = without_errors(graded(id))
    own, has_keras = evidence.cells[-1].outputs[0].content.split()
    assert (result.status, has_keras) == ("graded", "False"), result.message
    assert result.metrics.accuracy == pytest.approx(float(own), abs=0.05)
    assert result.metrics.accuracy > 0.25
    assert not result.review
    assert graded(id).findings <= {"underfitting", "overfitting"}
    assert {graded(id).criteria[row].status for row in ("convolutions", "regularized")} == {
        "passed"
    }
    (fit,) = evidence.fits_of(evidence.models[-1])
    assert (fit.epoch_steps, len(fit.history["val_accuracy"])) == ([30] * 3, 3)
    assert evidence.feed(fit.training).size == 960


@needs_torch
def test_transforms_are_measured_by_what_they_do(graded):
    evidence = graded("augmented").evidence
    effect = evidence.feed(evidence.fits[0].training).augmentation
    assert (effect.horizontal_flip, effect.rotation < 3, 0.06 < effect.shift < 0.12) == (True,) * 3
    assert evidence.feed(evidence.fits[0].validation).augmentation is None
    [shown] = graded("augmented").result.exhibits.models[0].augmentations
    assert "RandomHorizontalFlip(p=0.5)" in shown.steps
    assert len({each.png for each in shown.previews if each.caption}) == 3


@needs_torch
@pytest.mark.parametrize("id", REGULARIZED)
def test_only_the_remedies_that_act_count(graded, id):
    mode = "full" if id == "fixed-seed" else "quick"  # it takes a second epoch to see a repeat
    criterion = without_errors(graded(id, mode)).criteria["regularized"]
    assert (criterion.score == 22) if REGULARIZED[id][0] else (criterion.score < 12), (
        criterion.message
    )


@needs_torch
@pytest.mark.parametrize("id", FINDINGS)
def test_each_slip_has_its_finding_and_no_other(graded, id):
    assert without_errors(graded(id, "quick")).findings == {id}


@needs_torch
@pytest.mark.parametrize(
    ("id", "cause"),
    [
        ("scheduler-by-batch", "learning-rate-spent"),
        ("sorted", "batches-sorted"),
        ("dead", "dead-units"),
    ],
)
def test_the_first_step_is_that_of_the_measured_cause(graded, id, cause):
    result = without_errors(graded(id)).result
    assert (result.findings[0].id, result.findings[0].advice) == (cause, result.next_steps[0])


@needs_torch
def test_the_graph_has_the_shortcut_and_the_functions(graded):
    layers = without_errors(graded("residual")).network.layers
    roles = "convolution convolution other activation pooling dropout flatten dense"
    assert [layer.role for layer in layers] == roles.split()
    assert (sorted(layers[2].inputs), layers[4].output_shape) == ([0, 1], [7, 7, 4])
    assert sum(layer.parameters for layer in layers) == 112 + 148 + 1970


@needs_torch
def test_a_long_loop_is_cut_short_or_ended_by_the_time_limit(graded):
    assert without_errors(graded("endless", "quick")).evidence.fits[0].ending == "quick"
    evidence, result = without_errors(graded("endless", time_limit=6))
    assert (evidence.fits[0].ending, result.status) == ("time-limit", "graded")


@needs_torch
@pytest.mark.parametrize("id", MADE_ELSEWHERE)
def test_weights_that_no_step_made_go_to_a_person(graded, id):
    assert without_errors(graded(id)).criteria["accuracy"].reason == "review"


@needs_torch
def test_test_images_are_seen_in_a_later_epoch_too(graded):
    assert "trained-on-test-data" in without_errors(graded("test-images-later")).findings


@needs_torch
def test_scoring_augmented_training_images_is_no_validation(graded):
    evidence = without_errors(graded("scores-its-training-images", "quick")).evidence
    assert evidence.feed(evidence.fits[0].validation).size == 150


@needs_torch
def test_spoiled_rows_with_no_weight_do_not_lower_the_training_accuracy(graded):
    metrics = without_errors(graded("unweighted-rows")).result.metrics
    assert metrics.training_accuracy > 0.8 * metrics.accuracy > 0.2


@needs_torch
def test_what_we_could_not_see_goes_to_a_person(graded):
    assert graded("own-loss", "quick").criteria["regularized"].reason == "review"
    assert graded("unseen-steps").criteria["accuracy"].reason == "review"
    assert graded("unseen-steps").evidence.models[-1].unwatched_training


@needs_torch
def test_quick_mode_cuts_a_scoring_that_comes_before_any_training(graded):
    evidence = without_errors(graded("scored-before-training", "quick")).evidence
    assert 0 < int(evidence.cells[-1].outputs[0].content) < 50  # of 150 batches


@needs_torch
def test_advice_names_no_transform_that_the_notebook_lacks(graded):
    findings = without_errors(graded("by-a-policy", "quick")).result.findings
    (found,) = (each for each in findings if each.id == "augmentation-too-strong")
    assert "brightness by as much as 100%" in found.message
    assert "ColorJitter" not in found.advice


@needs_torch
def test_watching_leaves_the_weights_as_they_would_be(graded, tmp_path):
    as_in_colab = "import multiprocessing; multiprocessing.set_start_method('fork')"
    (tmp_path / "student.py").write_text("\n".join(map(dedent, [as_in_colab, START, *SEEDED])))
    watched = graded("seeded").evidence.cells[-1].outputs[0].content
    assert re.fullmatch(r"\[\w{40}\]\s", watched)
    assert run("student", cwd=tmp_path).stdout == watched


def test_a_framework_is_left_to_a_person_until_it_is_allowed(tmp_path):
    def graded_under(frameworks):
        rubric = f'extends = "regularized-cnn"\nframeworks = {frameworks}'
        cells = {"ada": notebook(tmp_path / "ada.ipynb", "import torch.nn as nn", "print(nn)")}
        return grade_class(tmp_path, assignment(tmp_path / "task", rubric), cells)["ada"]

    refused = graded_under(["keras"])
    assert {criterion["reason"] for criterion in refused["criteria"]} == {"review"}
    assert "written for PyTorch, and the assignment asks for Keras" in refused["message"]
    allowed = graded_under(["torch"])
    assert ("&lt;module" if find_spec("torch") else "torch extra") in allowed.report


@needs_torch
def test_one_rubric_gives_the_same_network_the_same_points_in_both(tmp_path):
    both = assignment(
        tmp_path / "both", 'extends = "regularized-cnn"\nframeworks = ["keras", "torch"]'
    )
    twins = {
        "keras": [
            "import keras\nfrom keras.layers import *",
            "model = keras.Sequential([keras.Input((32, 32, 3)), Conv2D(4, 3),"
            " BatchNormalization(), ReLU(), MaxPool2D(), Conv2D(4, 3), Flatten(), Dropout(0.2),"
            " Dense(10)])",
            "model.compile('sgd', keras.losses.SparseCategoricalCrossentropy(from_logits=True))",
        ],
        "torch": [
            "import torch\nfrom torch.nn import *",
            "model = Sequential(Conv2d(3, 4, 3), BatchNorm2d(4), ReLU(), MaxPool2d(2),"
            " Conv2d(4, 4, 3), Flatten(), Dropout(0.2), Linear(676, 10))",
            "loss_of = CrossEntropyLoss()",
        ],
    }
    with Grader(tmp_path, both, twins) as grader:
        ours, theirs = grader("torch"), grader("keras")
    assert ours.result.score == theirs.result.score == 100, ours.result.criteria
    assert ours.network.parameters == theirs.network.parameters


@needs_torch
def test_check_describes_the_model_and_leaves_it_and_the_generator_alone(tmp_path):
    state = "print(model.training, torch.get_rng_state().sum(), model.norm.running_mean.sum())"
    cells = [START, "model.eval()", state, "cnngrader.check('overfitting-mini-torch')", state]
    made = nbformat.read(notebook(tmp_path / "ada.ipynb", *cells), 4)
    *_, before, check, after = NotebookClient(made, timeout=300).execute().cells
    assert before.outputs == after.outputs
    shown = check.outputs[0].data["text/plain"]
    assert re.search(r"18 / 18 +Exactly two convolutions", shown), shown


@needs_torch
def test_the_solution_loses_nothing_in_quick_mode(tmp_path):
    cells = nbformat.read(ROOT / "solutions/overfitting-mini-torch.ipynb", 4).cells
    code = [cell.source for cell in cells if cell.cell_type == "code"]
    with Grader(tmp_path, "overfitting-mini-torch", {"solution": code}) as grader:
        collected = without_errors(grader("solution", "quick"))
    assert (collected.result.score, collected.findings) == (45, set())


def test_what_the_grader_lacks_costs_nothing(tmp_path):
    cells = {"ada": ["import fastai"]}
    result = grade_all(tmp_path, "overfitting-mini-torch", cells)["ada"]
    assert {criterion["reason"] for criterion in result["criteria"]} == {"grader"}
    assert ("a person has to mark" if find_spec("torch") else "torch extra") in result["message"]
