import socket

import pytest

from somwatch.detect import load_all_kernels
from somwatch.modelfile import save_model
from tests.support.daemon import daemon_in_thread
from tests.support.plant import fit, healthy


@pytest.fixture(scope="session")
def model():
    model = fit(healthy(3000))
    load_all_kernels()  # so that no daemon starts on one back end and goes on with the other
    return model


@pytest.fixture(scope="session")
def other_model():
    return fit(healthy(3000, seed=5))


@pytest.fixture
def folder(tmp_path, model):
    """Holds `models/` with the machines p1 and p2, and `pump.somw` for patterns to share."""
    for name in ("models/p1", "models/p2", "pump"):
        save_model(model, tmp_path / f"{name}.somw")
    return tmp_path


@pytest.fixture
def serve(folder):
    """Start a daemon on `models/`, with more keys for `serve` and more sections."""

    def start(keys="", sections="", **options):
        return daemon_in_thread(folder, f"serve: {{models: models, {keys}}}\n{sections}", **options)

    return start


@pytest.fixture
def daemon(serve):
    with serve() as client:
        yield client


@pytest.fixture
def refusing_port():
    """A loopback port that is ours, and that nothing listens on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
