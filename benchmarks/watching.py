"""What watching a training costs: its CPU time, plain and under the grader.

    python benchmarks/watching.py [fit] [tf.data] [tape] [torch]

It needs CIFAR-10 (`cnngrader data fetch cifar10`). Each trains two convolutions for ten epochs
on 6,400 images. A plain and a watched run share one core at the same time, so that both meet the
same disturbances, and their CPU time is compared. It reports the median pair.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from cnngrader.sandbox.environment import FIXED, THREAD_CAPS

ROUNDS = 3
RUBRIC = 'extends = "overfitting"\ngpu = false\nframeworks = ["{}"]\nlimits.threads = 1\n'
SCRIPT = """
import time, cnngrader
(x, y), (x_test, y_test) = cnngrader.datasets.load("cifar10")
x, y, x_test = x[:6400] / 255, y[:6400, 0].astype("int64"), x_test / 255
{build}
started = time.process_time()
{train}
seconds = time.process_time() - started
print(f"[{{seconds:.3f}} s, {{(predict(x_test).argmax(1) == y_test[:, 0]).mean():.4f}}]")
"""
LOOP = """
for epoch in range(10):
    for images, labels in batches:
        step(images, labels)
"""
TORCH = """
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
torch.set_num_threads(1)
tensor = lambda images: torch.tensor(images).float().permute(0, 3, 1, 2).contiguous()
batches = DataLoader(TensorDataset(tensor(x), torch.tensor(y)), 64, shuffle=True)
block = lambda a, b: [nn.Conv2d(a, b, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
model = nn.Sequential(*block(3, 32), *block(32, 64), nn.Flatten(), nn.Linear(4096, 10))
optimizer = torch.optim.Adam(model.parameters())
def step(images, labels):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
@torch.no_grad()
def predict(images):
    return torch.cat([model.eval()(part) for part in tensor(images).split(250)]).numpy()
"""
KERAS = """
import keras, tensorflow as tf
from keras import layers as L
batches = tf.data.Dataset.from_tensor_slices((x.astype("float32"), y)).shuffle(6400).batch(64)
block = lambda n: [L.Conv2D(n, 3, padding="same", activation="relu"), L.MaxPool2D()]
layers = [keras.Input((32, 32, 3)), *block(32), *block(64), L.Flatten(), L.Dense(10)]
model, optimizer = keras.Sequential(layers), keras.optimizers.Adam()
loss_of = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
@tf.function
def step(images, labels):
    with tf.GradientTape() as tape:
        loss = loss_of(labels, model(images, training=True))
    optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
predict = lambda images: model.predict(images, 250, verbose=0)
"""
COMPILED = KERAS + "model.compile(optimizer, loss_of, metrics=['accuracy'])"
TRAININGS = {
    "fit": ("keras", COMPILED, "model.fit(x, y, 64, epochs=10, verbose=0)"),
    "tf.data": ("keras", COMPILED, "model.fit(batches, epochs=10, verbose=0)"),
    "tape": ("keras", KERAS, LOOP),
    "torch": ("torch", TORCH, LOOP),
}
PRINTED = re.compile(r"\[([\d.]+) s, ([\d.]+)\]")


def start(folder: Path, *arguments: str) -> subprocess.Popen[str]:
    # The grader's own settings make training faster, which must not hide what watching costs.
    variables = os.environ | FIXED | dict.fromkeys(THREAD_CAPS, "1")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, env=variables, text=True, **pipes
    )


def compare(name: str, folder: Path) -> str:
    framework, build, train = TRAININGS[name]
    (folder / "task").mkdir()
    (folder / "task/assignment.toml").write_text(RUBRIC.format(framework))
    (folder / "ada.py").write_text(SCRIPT.format(build=build, train=train))
    pairs = []
    for _ in range(ROUNDS):
        shutil.rmtree(folder / "out", ignore_errors=True)  # or the last run would be used
        unwatched = start(folder, "ada.py")
        start(
            folder, "-m", "pytest", "--cnn-assignment=task", "--cnn-out=out", "ada.py"
        ).communicate()
        plain = float(PRINTED.findall(unwatched.communicate()[0])[-1][0])
        seconds, own = PRINTED.findall((folder / "out/ada/report.html").read_text("utf-8"))[-1]
        pairs.append((float(seconds) / plain - 1, plain, float(seconds)))
        print(f"{name}: {plain} s plain, {seconds} s watched", file=sys.stderr)
    sealed = json.loads((folder / "out/ada/result.json").read_bytes())["metrics"]["accuracy"]
    cost, plain, watched = statistics.median_low(pairs)
    times = f"{plain:.1f} s | {watched:.1f} s | {cost:+.1%}"
    return f"| {name} | {times} | {float(own):.1%} | {sealed:.1%} |"


if __name__ == "__main__":
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    print("| Training | Plain | Watched | Cost | Own accuracy | Sealed accuracy |")
    for name in sys.argv[1:] or TRAININGS:
        with TemporaryDirectory() as temporary:
            print(compare(name, Path(temporary)), flush=True)
