"""Lightning, and Keras on the PyTorch backend, are watched as a plain loop is."""

import pytest

from tests.helpers import snippets
from tests.helpers.collected import Grader
from tests.helpers.entry_points import assignment
from tests.helpers.torch_snippets import FLIPS, START, TEST, needs_torch, without_errors

pytestmark = needs_torch
LIT = """
    import {} as L

    class Lit(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Net(0.1)
        {}
        def training_step(self, batch, _):
            return F.cross_entropy(run(self, batch[0]), batch[1])
        def validation_step(self, batch, _):
            self.log("loss", F.cross_entropy(run(self, batch[0]), batch[1]))
        test_step = validation_step
        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.006)

    lit = Lit()
"""
WITH_FORWARD = LIT.format("lightning.pytorch", "def forward(self, x): return self.net(x)")
WITH_FORWARD = WITH_FORWARD.replace("run(self, ", "self(")
HOLDER = LIT.format("pytorch_lightning", "").replace("run(self, ", "self.net(")
FIT = "trainer = L.Trainer({}); trainer.fit(lit, train, val)"
LIGHTNING = {
    "forward": [
        WITH_FORWARD,
        FIT.format("max_epochs=3, accelerator='gpu', devices=2, precision='16-mixed'"),
        "trainer.test(lit, DataLoader(Images(x_test, y_test), 100)); model = lit",
    ],
    "checkpoint": [
        HOLDER,
        FIT.format("max_epochs=3"),
        "path = trainer.checkpoint_callback.best_model_path",
        "again = Lit.load_from_checkpoint(path); model = again.net",
    ],
    "endless": [WITH_FORWARD, FIT.format("min_epochs=900"), "model = lit"],
}
KERAS = """
    import os
    os.environ["KERAS_BACKEND"] = "torch"
    import keras
    from keras import layers as L

    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.a, self.b, self.out = L.Conv2D(8, 3), L.Conv2D(24, 5), L.Dense(10)
        def call(self, x):
            x = self.b(keras.ops.max_pool(torch.relu(self.a(x)), 2, 2))
            return self.out(torch.relu(x).amax((1, 2)))

    PLAIN.append(lambda image: image.permute(1, 2, 0))
    train = DataLoader(Images(x[:960], y), 32, shuffle=True)
    val = DataLoader(Images(x[-150:], y[-150:]), 50)
    layers = L.Conv2D(8, 3), L.ReLU(), L.MaxPool2D(), L.Conv2D(24, 5), L.GlobalMaxPool2D()
    model = keras.Sequential([keras.Input((32, 32, 3)), *layers, L.Dense(10)])
"""
ON_TORCH = {
    "fit": [
        KERAS,
        FLIPS.format("T.RandomHorizontalFlip()"),
        "loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)",
        "model.compile(keras.optimizers.Adam(0.006), loss, metrics=['accuracy'])",
        "model.fit(train, epochs=3, validation_data=val)",
    ],
    "loop": [
        KERAS,
        "model = Net(); model(next(iter(val))[0])",
        "optimizer = torch.optim.Adam(model.parameters(), 0.006, weight_decay=5e-4)",
        """
        for epoch in range(3):
            for images, labels in train:
                model.zero_grad()
                loss_of(model(images, training=True), labels).backward()
                optimizer.step()
            score(val)
        """,
    ],
}
ON_TENSORFLOW = """
    import torch
    images = torch.utils.data.TensorDataset(torch.tensor(x[:64] / 255), torch.tensor(y[:64]))
    build().fit(torch.utils.data.DataLoader(images, 32, num_workers=2))
"""


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainers")
    rubric = 'extends = "overfitting-mini"\nframeworks = ["torch", "keras"]'
    cells = {id: [START, *code, TEST] for id, code in (LIGHTNING | ON_TORCH).items()}
    cells["on-tensorflow"] = [snippets.START, ON_TENSORFLOW]
    with Grader(folder, assignment(folder / "task", rubric), cells) as grader:
        yield grader


@pytest.mark.parametrize("id", ["forward", "checkpoint", *ON_TORCH])
def test_training_is_followed_and_its_model_measured(graded, id):
    evidence, result = collected = without_errors(graded(id, time_limit=120))
    own, has_keras = evidence.cells[-1].outputs[0].content.split()
    assert (result.status, has_keras) == ("graded", str(id in ON_TORCH)), result.message
    assert result.metrics.accuracy == pytest.approx(float(own), abs=0.05)
    assert result.metrics.accuracy > 0.25
    assert collected.findings <= {"underfitting", "overfitting"}
    assert bool(result.review) == (id == "loop")  # which has code of its own
    assert {collected.criteria[row].status for row in ("convolutions", "regularized")} == {"passed"}
    assert len(collected.network.having("pooling", "global-pooling")) == 2
    (fit,) = evidence.fits
    assert (fit.epoch_steps, len(fit.history["val_accuracy"])) == ([30] * 3, 3)
    assert (evidence.feed(fit.training).size, evidence.feed(fit.validation).size) == (960, 150)


def test_a_trainer_is_cut_short_or_ended_by_the_time_limit(graded):
    (fit,) = without_errors(graded("endless", "quick")).evidence.fits
    assert (fit.ending, fit.epoch_steps, fit.epochs_asked) == ("quick", [3], 1000)
    assert fit.validation is not None
    evidence, result = graded("endless", time_limit=20)
    assert (evidence.fits[0].ending, result.status) == ("time-limit", "graded")


def test_a_loaders_workers_also_feed_keras_on_tensorflow(graded):
    evidence, result = graded("on-tensorflow")
    assert (evidence.errors, evidence.fits[0].epoch_steps) == ([], [2])
    assert result.status == "incomplete"  # its images cannot be followed, so a person decides
