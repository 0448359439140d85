import pytest

import somwatch
from tests.support.blower import simulate_history


@pytest.fixture(scope="session")
def blower_monitor():
    return somwatch.fit(simulate_history())
