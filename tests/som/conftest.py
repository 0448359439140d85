import pytest


@pytest.fixture(params=["numpy", "numba"])
def backend(request, monkeypatch):
    monkeypatch.setenv("SOMWATCH_BACKEND", request.param)


@pytest.fixture
def on_each_backend(monkeypatch):
    def run(job):
        results = []
        for name in ("numpy", "numba"):
            monkeypatch.setenv("SOMWATCH_BACKEND", name)
            results.append(job())
        return results

    return run
