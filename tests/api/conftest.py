import pytest


@pytest.fixture(scope="module", autouse=True)
def one_backend():
    """These tests compare results exactly, which a switch to Numba midway would spoil."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOMWATCH_BACKEND", "numpy")
        yield
