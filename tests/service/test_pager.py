"""What the person with the pager is told, by a real Prometheus and Alertmanager."""

import time

from somwatch.times import MINUTE, format_time
from tests.support.daemon import wait_for
from tests.support.plant import START, changed, healthy
from tests.support.prometheus import alertmanager, prometheus

PROBE, BEARING = "s3", "s8"
SPELL = 300


def spell(number, **offsets):
    readings = healthy(SPELL, number, start=START + number * SPELL * MINUTE)
    for sensor, offset in offsets.items():
        readings = changed(readings, sensor, by=offset)
    return readings


def gist(notification):
    """Its status, and each alert's severity and the sensor that its text begins with."""
    return notification["status"], {
        (alert["labels"]["severity"], alert["annotations"]["summary"].partition(": ")[2].split()[0])
        for alert in notification["alerts"]
    }


def test_the_fan(serve, folder, program):
    with (
        serve("", "machines: {p1: {criticality: high}}") as daemon,
        alertmanager(program("prometheus-alertmanager"), folder) as (manager, received),
        prometheus(program("prometheus"), folder, daemon.url, alertmanager_url=manager) as server,
    ):

        def answer():
            daemon.post(f"/api/v1/events/{daemon.events()[0]['id']}/acknowledge")

        daemon.send("p1", spell(1, **{PROBE: 5}))
        wait_for(lambda: received)
        answer()
        assert received[0]["commonLabels"]["criticality"] == "high"
        wait_for(lambda: not server.query('ALERTS{alertname="SomwatchUnacknowledged"}'))
        assert len(server.query('ALERTS{alertname="SomwatchAlarm"}')) == len(received) == 1

        daemon.send("p1", spell(2, **{PROBE: 5, BEARING: 60}))
        wait_for(lambda: len(received) > 1)

        daemon.clock.advance(600)
        daemon.send("p1", overhauled := spell(3, **{PROBE: 5, BEARING: -8}))
        since = {"since": format_time(overhauled.times[0]), "force": True}
        assert daemon.post("/api/v1/machines/p1/rebaseline", since).status == 200
        wait_for(lambda: len(received) > 3)
        daemon.send("p1", spell(4, **{PROBE: 5, BEARING: -8}))

    warning, critical = {("warning", PROBE)}, {("critical", BEARING)}
    assert [gist(each) for each in received[:2]] == [("firing", warning), ("firing", critical)]
    endings = sorted(map(gist, received[2:]), key=str)
    assert endings == [("resolved", critical), ("resolved", warning)]


def test_sisters_with_one_cause_make_one_notification(serve, folder, program):
    sisters = {f"q{number}": number * 7 * MINUTE for number in range(8)}
    with (
        serve("", "machines: {'q*': {model: pump.somw}}") as daemon,
        alertmanager(program("prometheus-alertmanager"), folder, wait="1s") as (manager, received),
    ):
        for seed, (name, later) in enumerate(sisters.items()):
            # They straddle a full hour, by which groups are named.
            readings = healthy(60, seed, start=START + 10 * MINUTE + later)
            daemon.send(name, changed(readings, PROBE, slice(20, None), by=6))
        daemon.send("p1", changed(healthy(60), BEARING, slice(30, None), by=6))
        with prometheus(program("prometheus"), folder, daemon.url, alertmanager_url=manager):
            wait_for(lambda: len(received) > 1)
            time.sleep(1.5)  # a further turn of each group, which must bring nothing new

    told = [sorted(alert["labels"]["machine"] for alert in each["alerts"]) for each in received]
    assert sorted(told) == [["p1"], [*sisters]]
