"""The probe's entry point. Keras is only watched, or imported, where the plan says so."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import wrapt
from IPython.core.interactiveshell import InteractiveShell

import cnngrader
from cnngrader.confined.notebook.answers import AnswerWatch
from cnngrader.confined.notebook.cifar_files import serve_cifar_files
from cnngrader.confined.notebook.colab import imitate_colab
from cnngrader.confined.notebook.downloads import answer_urllib
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.notebook.randomness import replace_system_entropy, seed_everything
from cnngrader.confined.notebook.statements import StatementRunner


def install(shell: InteractiveShell, scratch: Path) -> Callable[[], None]:
    """Start watching. Returns what to call after the last cell."""
    journal = Journal(scratch)
    replace_system_entropy()
    seed_everything(journal.plan.seed)
    vars(cnngrader)["check"] = lambda assignment: None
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
    if journal.plan.watch_keras:
        from cnngrader.confined.keras.session import watch_keras

        last_steps += watch_keras(journal, runner, shell.user_ns)
    journal.write()

    def finish() -> None:
        for step in last_steps:
            with journal.watching("closing the record"):
                step()
                journal.write()

    return finish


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
