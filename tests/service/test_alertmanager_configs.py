"""The shipped rules under stock inhibit rules, and past the expiry of Alertmanager's log."""

import time

import yaml

from somwatch.times import HOUR, MINUTE, parse_duration
from tests.support.daemon import Client, wait_for
from tests.support.plant import START, changed, healthy
from tests.support.prometheus import SHIPPED, prometheus, run_alertmanager

DEFAULT_RETENTION = 120 * HOUR
STOCK_EQUAL_LABELS = {
    "Debian": ["alertname", "cluster", "service"],
    "kube-prometheus-stack": ["namespace", "alertname"],
    "Alertmanager's example": ["alertname", "dev", "instance"],
}
MACHINES = "machines: {'q*': {model: pump.somw}}"


def run_stock_alertmanager(executable, directory):
    """Yield the URL and the received notifications. An alarm's repeat interval is scaled to 1 s."""
    config = yaml.safe_load((SHIPPED / "alertmanager.yml").read_text())
    config["inhibit_rules"] = config.get("inhibit_rules", []) + [
        {
            "source_matchers": ["severity = critical"],
            "target_matchers": ["severity =~ warning|info"],
            "equal": labels,
        }
        for labels in STOCK_EQUAL_LABELS.values()
    ]
    config["route"] |= {"group_wait": "0s", "group_interval": "200ms"}
    alarm_route = config["route"]["routes"][0]
    assert parse_duration(alarm_route["repeat_interval"]) < DEFAULT_RETENTION
    alarm_route["repeat_interval"] = "1s"
    return run_alertmanager(executable, directory, config, "--data.maintenance-interval=200ms")


def test_alarms_are_not_inhibited_and_resolve_only_when_they_end(serve, folder, program):
    def list_warning_states():
        """Return each notification of the warning group as its status and its members' statuses."""
        return [
            (each["status"], {a["labels"]["machine"]: a["status"] for a in each["alerts"]})
            for each in notifications
            if each["commonLabels"]["severity"] == "warning"
        ]

    def end_alarm(machine):
        daemon.send(machine, healthy(200, 7, start=START + 60 * MINUTE))
        daemon.clock.advance(200)  # A notice lasts for at least 3 minutes.

    with (
        serve("", MACHINES) as daemon,
        run_stock_alertmanager(program("prometheus-alertmanager"), folder) as (url, notifications),
        prometheus(program("prometheus"), folder, daemon.url, alertmanager_url=url) as server,
    ):
        daemon.send("p1", changed(healthy(300), "s8", slice(20, None), by=60))
        for seed, machine in enumerate(["q1", "q2"]):
            daemon.send(machine, changed(healthy(60, seed), "s3", slice(20, None), by=6))
        events = {event["machine"]: event for event in daemon.events()}
        severities = {machine: event["severity"] for machine, event in events.items()}
        assert severities == {"p1": "critical", "q1": "warning", "q2": "warning"}

        def get_alarm_states():
            alerts = Client(url).get("/api/v2/alerts?filter=alertname%3DSomwatchAlarm").json
            return {alert["labels"]["machine"]: alert["status"]["state"] for alert in alerts}

        wait_for(lambda: len(get_alarm_states()) == 3)
        wait_for(lambda: ("firing", {"q1": "firing", "q2": "firing"}) in list_warning_states(), 10)
        assert set(get_alarm_states().values()) == {"active"}

        daemon.post(f"/api/v1/events/{events['q1']['id']}/acknowledge")
        wait_for(lambda: server.query("somwatch_alarm_acknowledged{machine='q1'}"))
        end_alarm("q2")
        wait_for(lambda: ("firing", {"q1": "firing", "q2": "resolved"}) in list_warning_states())

        time.sleep(2.5)  # Alertmanager's log entry expires after twice the repeat interval.
        assert all(status == "firing" for status, _ in list_warning_states())
        end_alarm("q1")
        wait_for(lambda: ("resolved", {"q1": "resolved"}) in list_warning_states())


def test_every_severity_of_an_open_event_keeps_a_notice(daemon):
    daemon.send("p1", changed(healthy(60), "s3", slice(20, None), by=6))
    daemon.send("p1", changed(healthy(300, 1, start=START + 60 * MINUTE), "s3", by=60))
    [event] = daemon.events()
    for method in ["POST", "DELETE"] * 6:
        daemon.request(method, f"/api/v1/events/{event['id']}/acknowledge", b"")
    severities = [sample.labels["severity"] for sample in daemon.samples("somwatch_alarm_notice")]
    assert severities == ["warning"] + ["critical"] * 5
