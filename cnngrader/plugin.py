"""The pytest plugin's hooks. Without `--cnn-assignment` it does nothing and imports nothing."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    option = parser.getgroup("cnngrader", "grading CNN coursework").addoption
    option(
        "--cnn-assignment", metavar="NAME|DIR", help="grade the given files against this assignment"
    )
    option(
        "--cnn-out",
        metavar="DIR",
        default="cnn-feedback",
        help="where feedback goes (default: %(default)s)",
    )
    option(
        "--cnn-quick",
        action="store_true",
        help="cut training to a few steps; accuracy is not graded",
    )
    option(
        "--cnn-submitted-model",
        action="store_true",
        help="measure accuracy on the saved model that was handed in",
    )
    option(
        "--cnn-time-limit",
        metavar="SECONDS",
        type=float,
        help="in place of the assignment's time limit",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if early_config.known_args_namespace.cnn_assignment is not None:
        # A conftest.py beside a submission is the student's code, and would run unconfined.
        early_config.known_args_namespace.noconftest = True


def pytest_configure(config: pytest.Config) -> None:
    option = config.option
    if option.cnn_assignment is None:
        if option.cnn_quick or option.cnn_submitted_model or option.cnn_time_limit:
            raise pytest.UsageError("Name the assignment too, with --cnn-assignment=NAME.")
    elif not option.help:
        from cnngrader.commands.pytest_session import GradingRun

        config.pluginmanager.register(GradingRun(config), "cnngrader-run")
