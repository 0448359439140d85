import logging
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from somwatch.cli.main import main
from somwatch.detect import load_all_kernels

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_xdist_setupnodes():
    """Fill Numba's cache first, or every worker and every daemon would compile the same code."""
    load_all_kernels()


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("SOMWATCH_FAIL_ON_SKIP") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("SOMWATCH_DATA")
    if not folder:
        pytest.skip("SOMWATCH_DATA does not name the folder of public data sets")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def program():
    """Find an installed program, or skip the test."""

    def find(name):
        path = shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
        return path or pytest.skip(f"{name} is not installed")

    return find


@pytest.fixture(autouse=True)
def own_logging(monkeypatch):
    """A daemon run in this process logs to this test's stderr, which closes when the test ends."""
    monkeypatch.setattr(logging.root, "handlers", list(logging.root.handlers))
    level = logging.getLogger("somwatch").level
    yield
    logging.getLogger("somwatch").setLevel(level)


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capfd):
    """Run a somwatch command in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capfd.readouterr())

    return run
