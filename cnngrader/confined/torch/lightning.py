"""Reports the loops of Lightning's trainer as if the notebook had written them out."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import torch
import wrapt

from cnngrader.confined.notebook.rounds import Loop, Rounds
from cnngrader.confined.patching import wrap_method

PACKAGES = "lightning.pytorch", "pytorch_lightning"  # two copies of the same code


def watch_lightning(rounds: Rounds) -> None:
    def watch(package: ModuleType) -> None:
        follower = type("Follower", (_Follower, package.Callback), {"rounds": rounds})
        wrap_method(package.Trainer, "__init__", partial(_make_trainer, follower))

    for name in PACKAGES:
        wrapt.register_post_import_hook(watch, name)


def _make_trainer(follower: type, make: Callable[..., None], trainer: Any, **options: Any) -> None:
    """One process on one device, whatever the student's machine had."""
    if not torch.cuda.is_available():
        options["accelerator"] = "cpu"
        if "16" in str(options.get("precision")):  # many times slower on most CPUs
            del options["precision"]
    make(trainer, **options | {"devices": 1, "num_nodes": 1, "strategy": "auto"})
    trainer.callbacks.insert(0, follower())


class _Follower:
    rounds: Rounds
    _epochs: Loop
    _batches: Loop
    _scoring: Loop

    def on_train_start(self, trainer: Any, _: Any) -> None:
        epochs = _count(trainer.max_epochs - trainer.current_epoch)
        if trainer.max_steps > 0:
            epochs = _count(-(-trainer.max_steps // trainer.num_training_batches))
        may_end_early = bool(trainer.early_stopping_callbacks)
        self._epochs = self.rounds.begin(Loop(epochs, may_end_early))

    def on_train_epoch_start(self, trainer: Any, _: Any) -> None:
        self._batches = self.rounds.begin(Loop(_count(trainer.num_training_batches), False))

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        if not self._batches.has_next_round():
            # It still validates, and saves its checkpoint.
            trainer.should_stop = True
            trainer.fit_loop.min_epochs = trainer.fit_loop.epoch_loop.min_steps = None
        if trainer.should_stop or trainer.is_last_batch:
            self.rounds.end(self._batches)

    def on_train_epoch_end(self, *_: Any) -> None:
        self.rounds.end(self._batches)
        self._epochs.has_next_round()

    def on_train_end(self, *_: Any) -> None:
        self.rounds.end(self._epochs)

    def on_exception(self, *_: Any) -> None:
        for loop in (each for each in vars(self).values() if isinstance(each, Loop)):
            loop.has_failed = True
        for name in ("_scoring", "_batches", "_epochs"):
            self.rounds.end(vars(self).get(name))

    def on_validation_start(self, *_: Any) -> None:
        self._scoring = self.rounds.begin(Loop(None, False))

    def on_validation_batch_end(self, *_: Any, **__: Any) -> None:
        if not self._scoring.has_next_round():
            raise StopIteration  # which it takes for the end of the images

    def on_validation_end(self, *_: Any) -> None:
        self.rounds.end(self._scoring)

    on_test_start = on_predict_start = on_validation_start
    on_test_end = on_predict_end = on_validation_end


def _count(rounds: float) -> range | None:
    return range(int(rounds)) if 0 < rounds < 2**31 else None
