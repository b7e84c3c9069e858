import os

import pytest


def pytest_configure(config):
    # xdist would leave the files with the fewest tests for last, and they are among the slowest.
    config.option.loadscopereorder = False


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """One home for the whole run, so that no test reads or changes the user's."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CNNGRADER_HOME", str(shared / "home"))
        # Any download fails at once, without leaving the machine.
        patch.setenv("https_proxy", "http://127.0.0.1:9")
        # The same sealed images in every run, so that measured accuracies repeat.
        seed = shared / "home" / "secret" / "seed"
        seed.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not seed.exists():
            seed.write_text("0" * 64)
        yield shared / "home"
