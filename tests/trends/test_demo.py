from somwatch.demo.plant import Plant, train_models
from tests.support.daemon import as_rows, daemon_in_thread
from tests.support.plant import START


def test_the_demo_s_slow_wear_is_a_warning_with_a_trend_and_then_critical(tmp_path):
    train_models(tmp_path)
    plant = Plant(START, tell=lambda story: None)
    with daemon_in_thread(tmp_path, "serve: {models: .}") as daemon:

        def play(steps):
            rows = [row for _ in range(steps) for row in as_rows("p104", plant.step()["p104"])]
            daemon.post("/api/v1/readings", rows)
            return daemon.machine("p104")["severity"]

        daemon.send("p104", plant.run_healthy(240)["p104"])
        assert play(130) == "warning"
        trends = {trend["name"]: trend for trend in daemon.get("/api/v1/trends").json}
        assert "mm/s a minute" in trends["vibration"]["words"]["rate"]
        assert "reaches its critical level" in trends["vibration"]["words"]["outlook"]
        assert play(200) == "critical"
