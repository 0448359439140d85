import numpy as np
import pytest

from somwatch.modelfile import save_model
from somwatch.times import SECOND, format_time
from tests.support.daemon import daemon_in_process, daemon_in_thread
from tests.support.plant import changed, fit, healthy, score

HISTORY = "/api/v1/machines/p1/history"
FAULTY = changed(healthy(1000, 1, sensors=4), "s2", slice(500, 560), by=12)
READINGS = FAULTY.rows(np.r_[:200, 300:1000])


@pytest.fixture(scope="module")
def model():
    return fit(healthy(3000, sensors=4))


def test_what_was_acknowledged_is_there_after_a_kill(model, tmp_path):
    save_model(model, tmp_path / "p1.somw")
    with daemon_in_process(tmp_path, tmp_path / "p1.somw") as daemon:
        daemon.send("p1", READINGS)
        daemon.process.kill()
    with daemon_in_thread(tmp_path, "serve: {models: .}") as daemon:
        found, steps = daemon.get(f"{HISTORY}?from=0&to=&sensor=s2").json, score(model, READINGS)
    assert found["time"] == (READINGS.times / SECOND).tolist()
    assert found["alarm"] == steps.alarm.tolist()
    assert found["score"] == pytest.approx(steps.score, abs=1e-3)
    assert found["actual"] == pytest.approx(READINGS.values[:, 2], rel=1e-6)
    assert found["expected"] == pytest.approx(steps.expected[:, 2], rel=1e-5)
    assert found["bands"]["outages"] == [(FAULTY.times[[200, 300]] / SECOND).tolist()]


def test_a_span_is_cut_and_thinned_as_asked_and_a_bad_question_is_explained(model, tmp_path):
    save_model(model, tmp_path / "p1.somw")
    with daemon_in_thread(tmp_path, "serve: {models: .}") as daemon:
        assert daemon.get(f"{HISTORY}?from=0&sensor=s2").json["actual"] == []
        daemon.send("p1", READINGS)
        assert len(daemon.get(HISTORY).json["time"]) == 720
        first, last = FAULTY.times[[310, 320]]
        found = daemon.get(f"{HISTORY}?from={first / SECOND}&to={format_time(last)}").json
        assert found["time"] == (FAULTY.times[310:321] / SECOND).tolist()
        found = daemon.get(f"{HISTORY}?from=0&sensor=s2&points=60").json
        assert len(found["time"]) <= 60
        assert max(found["actual"]) == pytest.approx(READINGS.values[:, 2].max())

        refusals = {
            "sensor=S2": "s2",
            "from=nan": "Unix",
            "from=9&to=1": "Swap",
            "points=1": "10",
        }
        for query, words in refusals.items():
            answer = daemon.get(f"{HISTORY}?{query}")
            assert (answer.status, words in answer.json["error"]) == (400, True)
