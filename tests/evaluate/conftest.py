import pytest

from tests.support.plant import fit, healthy


@pytest.fixture(scope="session")
def model():
    return fit(healthy(3000, sensors=4))
