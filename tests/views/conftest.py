from dataclasses import replace

import msgspec
import pytest

from tests.support.browser import MARKUP, chromium
from tests.support.plant import fit, healthy


@pytest.fixture(scope="module")
def browser(program):
    with chromium(program("chromium")) as launched:
        yield launched


@pytest.fixture(scope="session")
def model():
    """Two days are enough for this plant, though they would not be for a real one."""
    model = fit(healthy(3000, sensors=4))
    return replace(
        model, summary=msgspec.structs.replace(model.summary, fitness="ready", doubts=())
    )


@pytest.fixture(scope="session")
def marked_up_model(model):
    """Its sensor s2 and that sensor's unit are named in HTML."""
    return replace(model, sensors=("s0", "s1", MARKUP, "s3"), units={MARKUP: MARKUP})
