"""Seeds Python's and NumPy's generators, and keeps our own draws from shifting a student's."""

import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

entropy = random.Random(0)  # in place of the system's, for generators that are given no seed


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    entropy.seed(f"entropy {seed}")


def replace_system_entropy() -> None:
    """`default_rng()` and its like then differ from each other, but not from run to run."""
    set_seed = random.Random.seed

    def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
        set_seed(generator, entropy.getrandbits(128) if a is None else a, version)

    random.Random.seed = seed  # type: ignore[method-assign, assignment]
    vars(random)["seed"] = random.random.__self__.seed  # type: ignore[attr-defined]
    vars(np.random.bit_generator)["randbits"] = entropy.getrandbits
    if hasattr(os, "register_at_fork"):  # or every worker would draw the same numbers
        os.register_at_fork(
            after_in_parent=entropy.random, after_in_child=lambda: entropy.seed(entropy.random())
        )


@contextmanager
def random_state_kept() -> Iterator[None]:
    states = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
