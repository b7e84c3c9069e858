"""The probe's entry point. A framework is only watched, or imported, where the plan says so."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import wrapt
from IPython.core.interactiveshell import InteractiveShell

import cnngrader
from cnngrader.confined.framework import framework
from cnngrader.confined.notebook.answers import AnswerWatch
from cnngrader.confined.notebook.cifar_files import serve_cifar_files
from cnngrader.confined.notebook.colab import imitate_colab
from cnngrader.confined.notebook.downloads import answer_urllib
from cnngrader.confined.notebook.feeds import FeedWatch
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.notebook.models import ModelWatch
from cnngrader.confined.notebook.numbers import NumberWatch
from cnngrader.confined.notebook.randomness import replace_system_entropy, seed_everything
from cnngrader.confined.notebook.statements import StatementRunner
from cnngrader.confined.notebook.training import Probe


def install(shell: InteractiveShell, scratch: Path) -> Callable[[], None]:
    """Start watching. Returns what to call after the last cell."""
    journal = Journal(scratch)
    replace_system_entropy()
    seed_everything(journal.plan.seed)
    vars(cnngrader)["check"] = lambda assignment, notebook=None: None
    imitate_colab(shell, journal)
    answer_urllib(journal)
    serve_cifar_files(journal)
    _note_drawn_images(journal)
    if "open" in shell.user_ns:  # IPython's own, which guards only its standard streams
        del shell.user_ns["open"]
    runner = StatementRunner(shell, journal)
    answers = AnswerWatch(journal, shell.user_ns)
    runner.after_statement.append(answers.collect)
    last_steps = [lambda: answers.collect(final=True)]
    if journal.plan.framework:
        probe = _watch_models(journal, runner, shell.user_ns)
        last_steps += [probe.feeds.finish, *probe.at_end]
    journal.write()

    def finish() -> None:
        for step in last_steps:
            with journal.watching("closing the record"):
                step()
                journal.write()

    return finish


def _watch_models(journal: Journal, runner: StatementRunner, namespace: dict[str, Any]) -> Probe:
    assert journal.plan.framework
    models = ModelWatch(journal, namespace, framework(journal.plan.framework))
    probe = Probe(journal, runner, namespace, models, FeedWatch(journal), NumberWatch(journal))
    runner.after_cell.append(models.survey)  # first, so that the framework knows all models
    models.framework.watch(probe)
    _forgive_short_curves(journal)
    runner.before_statement.append(probe.numbers.count_literals)
    runner.after_statement += [models.after_statement, probe.numbers.look_at_files]
    return probe


def _forgive_short_curves(journal: Journal) -> None:
    """Training that we ended early leaves fewer points than a plot against its epochs expects."""

    def draw(method: Callable[..., Any], axes: Any, args: Any, kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except ValueError:
            fits = journal.seen.fits
            if not any(fit.ending == "time-limit" or (fit.is_loop and fit.was_cut) for fit in fits):
                raise
            return method([], [])

    def wrap(pyplot: Any) -> None:
        for name in ("plot", "scatter", "bar", "fill_between"):
            wrapt.wrap_function_wrapper(pyplot.Axes, name, draw)

    wrapt.register_post_import_hook(wrap, "matplotlib.pyplot")


def _note_drawn_images(journal: Journal) -> None:
    """Every way of showing an array with matplotlib ends in this one class."""

    def make(init: Callable[..., None], _: object, args: Any, kwargs: Any) -> None:
        cells = journal.seen.drew_images
        if journal.cell not in cells and len(cells) < 200:
            cells.append(journal.cell)
        init(*args, **kwargs)

    wrapt.register_post_import_hook(
        lambda module: wrapt.wrap_function_wrapper(module, "AxesImage.__init__", make),
        "matplotlib.image",
    )
