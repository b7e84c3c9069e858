"""Only the table of a framework, and the topic about Keras itself, spell its code."""

import ast
import re
from pathlib import Path

import pytest

from cnngrader.grading import topics
from cnngrader.grading.topics.rates import falling_rate
from tests.grading.records import trained, work

KERAS = re.compile(
    r"(?i:keras)|tf\.|layers\.[A-Z]|`(fit|compile|evaluate|Dense|Conv2D|Random\w+)\b"
)


@pytest.mark.parametrize(
    "file",
    [
        file
        for file in Path(topics.__file__).parent.glob("*.py")
        if file.stem not in ("keras", "torch")
    ],
    ids=lambda file: file.stem,
)
def test_a_topic_holds_no_keras_spelling(file):
    nodes = ast.walk(ast.parse(file.read_text("utf-8")))
    texts = [str(node.value) for node in nodes if isinstance(node, ast.Constant)]
    assert [text for text in texts if KERAS.search(text)] == []


@pytest.mark.parametrize(("rate", "peak"), [(1e-4, "0.0003"), (1e-3, "0.003"), (0.01, "0.01")])
def test_an_advised_schedule_starts_higher_only_where_the_rate_was_low(rate, peak):
    assert f"CosineDecay({peak}, " in falling_rate(work(trained()), rate)
