"""Epoch progress on a terminal and in a log."""

import io

import pytest

from cnngrader.reports.progress import EpochProgress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def epoch(number, epochs=100, **fields):
    return {"cell": 4, "epoch": number, "epochs": epochs, "accuracy": 0.5, **fields}


def shown(events, stream=io.StringIO):
    stream = stream()
    progress = EpochProgress(stream)
    for event in events:
        progress(event)
    progress.close()
    return stream.getvalue()


def screen(text):
    """The lines that are left once carriage returns have done their work."""
    lines = []
    for written in text.split("\n"):
        line = ""
        for part in written.split("\r"):
            line = part + line[len(part) :]
        lines.append(line.rstrip())
    return lines


def test_a_log_gets_a_few_plain_lines():
    events = [epoch(n, val_accuracy=0.25, loss=1.5, val_loss=None) for n in range(1, 101)]
    lines = shown(events).split("\n")[:-1]
    assert len(lines) == 6
    assert lines[-1] == "code cell 4  epoch 100/100  accuracy 50.0% (val 25.0%)  loss 1.5"


def test_a_terminal_gets_one_line_that_updates_and_leaves_only_notices():
    text = shown([epoch(1), {"notice": "No GPU."}, epoch(2, loss=1.5), epoch(3)], Terminal)
    assert screen(text.rsplit("\r", 2)[0])[-1] == "code cell 4  epoch 3/100  accuracy 50.0%"
    assert screen(text) == ["No GPU.", ""]


def test_a_flood_of_events_makes_no_flood_of_lines():
    events = [event for n in range(2000) for event in (epoch(1, 1), {"notice": f"notice {n}"})]
    assert shown(events).count("\n") == EpochProgress.MAX_LOG_LINES + EpochProgress.MAX_NOTICES


def test_a_loss_that_is_not_a_number_is_shown():
    assert "loss nan" in shown([epoch(1, loss=float("nan"))])


@pytest.mark.parametrize(
    "event",
    [
        None,
        [],
        {},
        {"notice": 3},
        epoch("1"),
        epoch(True),
        epoch(-1),
        epoch(101),
        epoch(0, epochs=0),
        epoch(1, cell="\x1b[2J"),
        epoch(1, accuracy=7),
        epoch(1, loss="low"),
        epoch(1, loss=10**400),
    ],
)
def test_nonsense_is_ignored(event):
    assert shown([event]) == shown([event], Terminal) == ""


def test_a_notice_stays_text():
    assert shown([{"notice": "::error::a\n\x1b[2J##[group]"}]) == ": :error::a ## [group]\n"
