"""Whether the first next step helps: 20 notebooks with one flaw each. See docs/findings.md.

Each is graded, changed as its first step says, and graded again. The change is chosen by the
step's words and takes its numbers from them, and knows nothing of the flaw.
"""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import nbformat
from nbformat import v4

LEAST_GAIN, LEAST_IMPROVED = 3, 18  # points; notebooks
DATA = """
import cnngrader, numpy as np
(x, y), _ = cnngrader.datasets.load("patterns")
y = y.ravel()
EPOCHS = 12
"""
KERAS = f"""{DATA}
import keras
from keras import layers
model = keras.Sequential([
    keras.Input((32, 32, 3)),
    layers.Rescaling(1 / 255),
    layers.Conv2D(16, 3, activation="relu"), layers.MaxPooling2D(),
    layers.Conv2D(32, 5, activation="relu"), layers.GlobalMaxPooling2D(),
    layers.Dropout(0.2),
    layers.Dense(10, activation="softmax"),
])

optimizer = keras.optimizers.Adam(0.002)
model.compile(optimizer, "sparse_categorical_crossentropy")
model.fit(x, y, epochs=EPOCHS, validation_split=0.1)
"""
TORCH = f"""{DATA}
import torch
from torch import nn
from torchvision import transforms
class Images(torch.utils.data.Dataset):
    change = transforms.Compose([])
    def __len__(self): return len(x)
    def __getitem__(self, at):
        return self.change(torch.tensor(x[at]).permute(2, 0, 1).float()) / 255, int(y[at])
loader = torch.utils.data.DataLoader(Images(), 32, shuffle=True)

model = nn.Sequential(
    nn.Conv2d(3, 16, 3), nn.ReLU(), nn.MaxPool2d(2),
    nn.Conv2d(16, 32, 5), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(),
    nn.Dropout(0.2),
    nn.Linear(32, 10),
)

optimizer = torch.optim.Adam(model.parameters(), 0.002)
for epoch in range(EPOCHS):
    for images, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

model.eval()
with torch.no_grad():
    scores = model(torch.tensor(x[:300]).permute(0, 3, 1, 2).float() / 255)
"""
TAPE = """import tensorflow as tf
loss_of = keras.losses.SparseCategoricalCrossentropy()
@tf.function
def step(images, labels):
    with tf.GradientTape() as tape:
        loss = loss_of(labels, model(images, training=True))
    optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
for epoch in range(EPOCHS):
    for batch in tf.data.Dataset.from_tensor_slices((x, y)).shuffle(1500).batch(30):
        step(*batch)
"""
BATCHES = """def augment(image):
    return image
class Batches(keras.utils.PyDataset):
    def __len__(self): return 42
    def __getitem__(self, at): return np.stack([augment(v) for v in x[at:1344:42]]), y[at:1344:42]
model.fit(Batches(), epochs=EPOCHS, validation_data=(x[1344:], y[1344:]))
"""
LIGHTNING = """import lightning
class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = model
    def training_step(self, batch): return nn.functional.cross_entropy(self.net(batch[0]), batch[1])
    def configure_optimizers(self): return optimizer
lightning.Trainer(max_epochs=EPOCHS, logger=False).fit(Module(), loader)
"""
SHIFTED = """top, left = np.random.randint(7, size=2)
    image = np.pad(image, ((3, 3), (3, 3), (0, 0)))[top : top + 32, left : left + 32]
    return image[:, ::-1] if np.random.rand() < 0.5 else image"""
LABELS, STEP = r"y = y.ravel\(\)", r"optimizer.step\(\)"
SORT = LABELS, r"\g<0>\norder = y.argsort(); x, y = x[order], y[order]"
OPTIMIZER = r"(?m)^(optimizer = .*[(, ])([\d.e-]+)\)$"  # its rate comes last

# The remedy that each flaw calls for, then patterns and their replacements, which plant it.
FLAWS = {
    "keras-rate-high": ("rate", r"0\.002", "0.1"),
    "keras-rate-low": ("rate", r"Adam\(0.002", "SGD(0.0001"),
    "keras-callback": (
        "schedule",
        r"epochs=EPOCHS",
        r"\g<0>, callbacks=[keras.callbacks.LearningRateScheduler(lambda at: 0.002 * 0.05**at)]",
    ),
    "keras-zero-start": ("initializer", r"32, 5", r'\g<0>, kernel_initializer="zeros"'),
    "keras-labels-apart": ("together", LABELS, r"\g<0>\nnp.random.shuffle(x := x.copy())"),
    "keras-sorted-split": ("every class", *SORT, r"split=0.1", "split=0.3"),
    "keras-two-outputs": ("outputs", LABELS, r"\g<0> % 2", r"Dense\(10", "Dense(2"),
    "keras-two-softmaxes": ("softmax", r'"softmax"\),', r"\g<0> layers.Softmax(),"),
    "keras-scaled-twice": ("scale once", LABELS, r"\g<0>\nx = x / 255"),
    "keras-short": ("epochs", "EPOCHS = 12", "EPOCHS = 2"),
    "keras-tape-raw-scores": (
        "add softmax",
        r"(?s)model.compile.*",
        TAPE,
        ', activation="softmax"',
        "",
    ),
    "keras-overfit": (
        "augment batches",
        *(r"(?s)model.fit.*", BATCHES, "EPOCHS = 12", "EPOCHS = 20"),
        *(r"Global(MaxPooling2D\(\),)", r'\1 layers.Flatten(), layers.Dense(64, "relu"),'),
    ),
    "torch-rate-high": (
        "rate",
        r"Adam\(model.parameters\(\), 0.002",
        "RMSprop(model.parameters(), 0.05",
    ),
    "torch-lightning-rate-low": (
        "rate",
        r"(?s)for epoch.*step\(\)\n",
        LIGHTNING,
        r"0\.002",
        "1e-6",
    ),
    "torch-scheduler": (
        "schedule",
        *(OPTIMIZER, r"\g<0>\nscheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)"),
        *(STEP, r"\g<0>; scheduler.step()"),
    ),
    "torch-softmax": ("softmax", r"32, 10\),", r"\g<0> nn.Softmax(1),"),
    "torch-heavy-dropout": ("dropout", r"Dropout\(0.2", "Dropout(0.9"),
    "torch-unshuffled": ("shuffle", *SORT, "shuffle=True", "shuffle=False"),
    "torch-narrow": ("filters", r"(3, |\()16,", r"\g<1>3,", r"32, (5|10)", r"3, \1"),
    "torch-overfit": (
        "transforms",
        *(r"AdaptiveMaxPool2d\(1(.*)", r"MaxPool2d(2\1 nn.Linear(800, 64), nn.ReLU(),"),
        *(r"Linear\(32", "Linear(64", "EPOCHS = 12", "EPOCHS = 30"),
    ),
}

# What a beginner does on reading a step: its words, then edits. `{1}` is what its group caught.
REMEDIES = {
    "rate": (r"learning rate of `\w+` from \S+ to (\S+)\.$", OPTIMIZER, r"\g<1>{1})"),
    "schedule": (
        r"Take out .* `(?:keras.optimizers.schedules.)?\w+\((?:optimizer, )?([\d.]+),",
        *(r", callbacks=\[.*\]", ""),
        *(r"Adam\([\d.]+", "Adam(keras.optimizers.schedules.CosineDecay({1}, EPOCHS * 43)"),
        *(r"StepLR.*", "OneCycleLR(optimizer, {1}, total_steps=EPOCHS * len(loader))"),
    ),
    "initializer": ("Take out your own initialization", r', \w+_initializer="\w+"', ""),
    "together": (
        r"make one `(order = .*?)`, and take `x\[order\]` and `y\[order\]`",
        *(r"np.random.shuffle.*", "{1}; x, y = x[order], y[order]"),
    ),
    "every class": (
        "shuffle the images before you split",
        *("model.fit", r"order = np.random.permutation(len(x)); x, y = x[order], y[order]\n\g<0>"),
    ),
    "outputs": (
        r"own labels, and end with `Dense\((\d+)",
        r" % \d+",
        "",
        r"Dense\(\d+",
        "Dense({1}",
    ),
    "softmax": (
        "Take the softmax out of (?:your model|`dense)",
        *(r" nn.Softmax\(1\),", "", ', activation="softmax"', ""),
    ),
    "add softmax": (r"Give the last layer `(activation='\w+')`", r"Dense\(10", r"\g<0>, {1}"),
    "scale once": ("Scale in one place only", r"x = x / 255", ""),
    "epochs": (r"try (\d+) epochs", r"EPOCHS = \d+", "EPOCHS = {1}"),
    "dropout": (
        r"Lower the rate of your dropout from \S+ to (\S+)\.$",
        r"Dropout\([\d.]+",
        "Dropout({1}",
    ),
    "shuffle": ("`shuffle=True`", "shuffle=False", "shuffle=True"),
    "filters": (
        r"Give each (\d+) filters",
        *(r"Conv2d\(3, \d+, 3", "Conv2d(3, {1}, 3", r"Conv2d\(\d+, \d+, 5", "Conv2d({1}, {1}, 5"),
        *(r"Linear\(\d+", "Linear({1}"),
    ),
    "augment batches": ("mirror it half of the time.*shift it", "return image", SHIFTED),
    "transforms": (r"`(transforms.*?)` and `(transforms.*?)`", r"Compose\(\[", r"\g<0>{1}, {2}"),
}


def edited(source: str, edits: list[str]) -> str:
    for pattern, replacement in zip(edits[::2], edits[1::2], strict=True):
        source = re.sub(pattern, replacement, source)
    return source


def follow(step: str, source: str) -> tuple[str | None, str]:
    """The remedy that a step describes, and the notebook after it."""
    for name, (words, *edits) in REMEDIES.items():
        if said := re.search(words, step):
            edits[1::2] = [each.format(said[0], *said.groups()) for each in edits[1::2]]
            return name, edited(source, edits)
    return None, source


def grade(folder: Path, sources: dict[str, str], jobs: str) -> dict[str, Any]:
    for framework, assignment in ("keras", "overfitting-mini"), ("torch", "overfitting-mini-torch"):
        (inbox := folder / framework).mkdir(parents=True, exist_ok=True)
        for name in (name for name in sources if name.startswith(framework)):
            cells = [v4.new_code_cell(code) for code in sources[name].strip().split("\n\n")]
            for number, cell in enumerate(cells):
                cell.id = f"cell-{number}"  # so that an unchanged notebook is not trained again
            nbformat.write(v4.new_notebook(cells=cells), inbox / f"{name}.ipynb")
        options = "--out", folder / f"{framework}-out", "--jobs", jobs
        command = [sys.executable, "-m", "cnngrader", "grade", assignment, inbox, *options]
        subprocess.run(command, check=True)
    files = folder.glob("*-out/*/result.json")
    return {file.parent.name: json.loads(file.read_bytes()) for file in files}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="kept, so that new advice needs no training")
    parser.add_argument("--jobs", default="2")
    arguments = parser.parse_args()
    flawed = {
        name: edited(KERAS if name.startswith("keras") else TORCH, edits)
        for name, (_, *edits) in FLAWS.items()
    }
    before = grade(arguments.folder / "before", flawed, arguments.jobs)
    steps = {name: next(iter(before[name]["next_steps"]), "") for name in FLAWS}
    followed = {name: follow(steps[name], flawed[name]) for name in FLAWS}
    changed = {name: source for name, (_, source) in followed.items()}
    after = grade(arguments.folder / "after", changed, arguments.jobs)
    improved = 0
    for name, (expected, *_) in FLAWS.items():
        old, new = before[name]["score"], after[name]["score"]
        is_right = followed[name][0] == expected and before[name]["status"] == "graded"
        improved += is_right and new >= old + LEAST_GAIN
        verdict = "wrong step" if not is_right else "no gain" if new < old + LEAST_GAIN else "ok"
        print(f"{name:26}{old:6.1f}{new:6.1f}  {verdict:11}{steps[name]}")
    print(
        f"{improved} of {len(FLAWS)} get the right first step, and gain {LEAST_GAIN} points by it."
    )
    return int(improved < LEAST_IMPROVED)


if __name__ == "__main__":
    sys.exit(main())
