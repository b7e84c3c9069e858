"""Slips and their layers are named where they fit, and not where they only coincide."""

from random import Random

import pytest

from cnngrader.grading.topics.questions import formulas
from cnngrader.grading.topics.questions.formulas import At, Conv, Dense, Plain, Pool
from cnngrader.grading.topics.questions.parameters import COUNT
from cnngrader.grading.topics.questions.shapes import SHAPE
from cnngrader.grading.topics.questions.tracing import Tracer


def network(random, form):
    """A tracer for a network that no lesson has."""
    shape = [random.randint(40, 120), random.randint(40, 120), random.choice([1, 3])]
    layers = []
    for _ in range(2):
        settings = {"kernel": random.choice([3, 5]), "strides": random.choice([1, 1, 2])}
        padding = random.choice(["valid", "same"])
        layers.append(Conv(filters=random.randint(6, 64), padding=padding, **settings))
        layers += [Plain(kind="batch-normalization")] * random.randint(0, 1)
        layers.append(Pool(kind="max-pool"))
    if form is SHAPE:
        return Tracer(
            lambda slips: formulas.output_shape(shape, layers, slips),
            *(form.same, form.slips, len(layers)),
        )
    layers += [Plain(kind="flatten"), Dense(units=random.randint(5, 20))]
    return Tracer(
        lambda slips: formulas.parameters(shape, layers, "total", slips),
        *(form.same, form.slips, len(layers)),
    )


def planted(random, tracer, count):
    """Slips at single layers, each of which changes the answer."""
    while True:
        slips = [
            At(slip, random.randrange(tracer.depth)) for slip in random.sample(tracer.slips, count)
        ]
        fewer = [tracer.formula([each for each in slips if each is not one]) for one in slips]
        if (found := tracer.formula(slips)) not in [*fewer, tracer.formula(())]:
            return slips, found


def guess(random, right):
    if isinstance(right, list):
        sides = [side + random.choice([-4, -3, -2, -1, 1, 2, 3, 4]) for side in right[:2]]
        return [*sides, right[2]]
    return right + random.choice([-1, 1]) * random.randint(1, right // 10)


@pytest.mark.parametrize("form", [SHAPE, COUNT], ids=["shape", "count"])
def test_a_guess_is_seldom_explained(form):
    random = Random(0)
    tracers = [network(random, form) for _ in range(20)]
    traces = [tracer.trace(guess(random, tracer.formula(()))) for tracer in tracers]
    assert sum(bool(trace.slips) and trace.is_certain for trace in traces) <= 2


def test_planted_slips_are_named_with_their_layer():
    random, named = Random(1), 0
    for count in [1, 2] * 10:
        tracer = network(random, COUNT)
        slips, found = planted(random, tracer, count)
        trace = tracer.trace(found)
        named += set(trace.slips) == {each.slip for each in slips} and (
            min(each.layer for each in slips) in trace.layers
        )
    assert named >= 12
