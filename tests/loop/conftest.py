import pytest

from somwatch.modelfile import save_model
from somwatch.service import daemon as daemon_module
from tests.loop.plant import Plant
from tests.support.plant import fit, healthy


@pytest.fixture(scope="session")
def model():
    return fit(healthy(4000, sensors=6))


@pytest.fixture
def plant(tmp_path, model, cli, monkeypatch):
    monkeypatch.setattr(daemon_module, "WATCH_SECONDS", 0.03)
    for name in ("p1", "p2"):
        save_model(model, tmp_path / f"models/{name}.somw")
    return Plant(tmp_path, cli)
