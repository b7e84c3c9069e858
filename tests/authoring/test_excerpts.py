"""An excerpt holds all that a trial needs of its file, and nothing else."""

from cnngrader.authoring.excerpts import excerpt

SOURCE = """\
"A docstring with the answer."
import numpy as np, scipy.signal
from cnngrader import Verdict, trial

SIZES = [3]; ANSWER = 42
SIZES.append(5)
for extra in (7, 9):
    SIZES += [extra]
np.seterr(all="ignore")

def conv(x):
    return scipy.signal.convolve(x, x) + ANSWER

print(conv(np.ones(3)))

def draw(rng):
    return np.array([rng.normal() for _ in SIZES])

@trial
def forward(conv, rng):  # its argument is not the function above
    return conv(draw(rng))
"""


def test_it_runs_without_the_rest_and_is_its_own_excerpt():
    text = excerpt(SOURCE, ["forward"])
    exec(text, names := {})
    assert names["SIZES"] == [3, 5, 7, 9]
    assert not any(word in text for word in ("answer", "ANSWER", "scipy", "Verdict", "print"))
    assert excerpt(text, ["forward"]) == text
