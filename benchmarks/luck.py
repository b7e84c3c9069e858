"""How far the seed moves the scores of honest, imperfect notebooks. See docs/assignments.md."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import nbformat
from nbformat import v4

SEEDS = range(5)
MOST_POINTS = 5
# Each of the ten notebooks is tried on two networks. The narrow one learns less reliably.
NETWORKS = {
    "starter": "first, second, scaled = 32, 64, lambda x: x / 127.5 - 1",
    "narrow": "first, second, scaled = 16, 32, lambda x: x / 255",
}
START = """
import keras, cnngrader
from keras import layers as L
from tensorflow.keras.preprocessing.image import ImageDataGenerator
(x, y), (x_test, y_test) = cnngrader.datasets.load("patterns")
x, x_val, y, y_val = scaled(x[:-150]), scaled(x[-150:]), y[:-150], y[-150:]
def conv(filters, size=3, **options): return L.Conv2D(filters, size, activation="relu", **options)
def norm(): return L.BatchNormalization(momentum=0.9)
pool = L.MaxPooling2D
def train(layers, epochs, data=None, rate=0.001, **options):
    model = keras.Sequential([keras.Input((32, 32, 3)), *layers, L.Dense(10, "softmax")])
    model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["acc"])
    model.fit(*data or (x, y), epochs=epochs, validation_data=(x_val, y_val), **options)
    return model
"""
BODY = "conv(first), pool(), conv(second), pool(), L.Flatten()"
SHIFTS = "ImageDataGenerator(width_shift_range=3, height_shift_range=3, horizontal_flip=True)"
STOP = "keras.callbacks.EarlyStopping(patience=3, restore_best_weights=True)"
L2 = "kernel_regularizer=keras.regularizers.L2(0.003)"
FALLING = "keras.optimizers.schedules.CosineDecay(0.005, 43 * 10)"
NOTEBOOKS = {
    "no-remedy": f"[{BODY}, L.Dense(64, 'relu')], 20, rate=0.002",
    "one-dropout": f"[{BODY}, L.Dense(64, 'relu'), L.Dropout(0.3)], 25, rate=0.002",
    "heavy-dropout": f"[{BODY}, L.Dropout(0.5), L.Dense(64, 'relu'), L.Dropout(0.5)], 20",
    "penalty": f"[{BODY}, L.Dense(64, 'relu', {L2})], 20, rate=0.002",
    "early-stop": f"[{BODY}, L.Dropout(0.3), L.Dense(64, 'relu')], 25, callbacks=[{STOP}]",
    "normalized": "[conv(first), norm(), pool(), conv(second), norm(), pool(), L.Flatten(), "
    "L.Dropout(0.3)], 12",
    "flips": f"[L.RandomFlip('horizontal'), {BODY}, L.Dense(64, 'relu')], 20, rate=0.002",
    "shifts": f"[{BODY}, L.Dense(64, 'relu')], 20, [{SHIFTS}.flow(x, y)], rate=0.002",
    "too-short": f"[{BODY}, L.Dropout(0.3), L.Dense(64, 'relu')], 5",
    "global-pool": "[conv(first), norm(), pool(), conv(second), norm(), L.GlobalMaxPooling2D(), "
    f"L.Dropout(0.2)], 10, rate={FALLING}",
}


def steady_notebooks(network: str, folder: Path, jobs: str) -> int:
    (inbox := folder / "notebooks").mkdir(parents=True, exist_ok=True)
    for name, call in NOTEBOOKS.items():
        cells = map(v4.new_code_cell, [NETWORKS[network], START, f"model = train({call})"])
        nbformat.write(v4.new_notebook(cells=list(cells)), inbox / f"{name}.ipynb")
    for seed in SEEDS:
        (rubric := folder / f"seed-{seed}").mkdir(exist_ok=True)
        (rubric / "assignment.toml").write_text(f'extends = "overfitting-mini"\nseed = {seed}\n')
        options = "--out", folder / f"out-{seed}", "--jobs", jobs
        command = [sys.executable, "-m", "cnngrader", "grade", rubric, inbox, *options]
        subprocess.run(command, check=True)
    steady = 0
    for name in NOTEBOOKS:
        files = (folder / f"out-{seed}" / name / "result.json" for seed in SEEDS)
        scores = [json.loads(file.read_bytes())["score"] for file in files]
        steady += (span := max(scores) - min(scores)) <= MOST_POINTS
        print(f"{name:15}", *(f"{score:6.1f}" for score in scores), f"  range {span:.1f}")
    print(f"{network}: {steady} of {len(NOTEBOOKS)} stay within {MOST_POINTS} points.", flush=True)
    return steady


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="kept, so that a new rubric needs no training")
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--jobs", default="2")
    arguments = parser.parse_args()
    counts = [
        steady_notebooks(network, arguments.folder / network, arguments.jobs)
        for network in arguments.networks
    ]
    return int(min(counts) < len(NOTEBOOKS) - 1)


if __name__ == "__main__":
    sys.exit(main())
