"""A model change keeps unrelated alarms, keeps sensitivity, and raises no false alarm."""

from contextlib import ExitStack

import pytest

import somwatch
from tests.support.blower import (
    add_offsets,
    format_row_time,
    post_rows,
    simulate_blower,
    simulate_history,
)
from tests.support.daemon import daemon_in_thread

PROBE_SHIFT_ROW, SETUP_ROW, EARLY_FAULT_ROW, CHANGE_ROW, ROW_COUNT = 40, 190, 205, 255, 330
PRESSURE_OFFSET, MAX_EXTRA_DELAY = 0.15, 3
FAULT_ROWS = {"b-open": EARLY_FAULT_ROW, "b-new": CHANGE_ROW, "b-healthy": ROW_COUNT}
"""By machine, the row from which `pressure` is too high."""
CONFIG = "serve: {models: models}"


@pytest.fixture(scope="module")
def retrained_monitor():
    """Its history has another ambient temperature range than that of `blower_monitor`."""
    history = simulate_history(seed=7)
    return somwatch.fit(add_offsets(history, slice(0, 1000), ambient=8, bearing=8))


class Scenario:
    """Applies each model change to every machine in `FAULT_ROWS`."""

    def __init__(self, directory, cli, retrained_monitor, table):
        self.directory, self._cli, self._table = directory, cli, table
        self._retrained_monitor = retrained_monitor
        self.exit_stack = ExitStack()

    def start_daemon(self):
        self.client = self.exit_stack.enter_context(daemon_in_thread(self.directory, CONFIG))

    def post_rows(self, start, end):
        for machine, fault_row in FAULT_ROWS.items():
            table = add_offsets(self._table, slice(fault_row, None), pressure=PRESSURE_OFFSET)
            post_rows(self.client, machine, table[start:end])

    def list_events(self, sensor):
        return [event for event in self.client.events() if sensor in event["sensors"]]

    def get_model_ids(self):
        return {self.client.machine(machine)["model_id"] for machine in FAULT_ROWS}

    def _request(self, method, path, body=None):
        reply = self.client.request(method, f"/api/v1/{path}", body)
        assert reply.status == 200, reply.text

    def _run_command(self, *arguments):
        result = self._cli(*arguments, "--state-dir", self.directory / "state")
        assert result.code == 0, result

    def give_verdict(self):
        for event in self.list_events("vibration"):
            self._request("POST", f"events/{event['id']}/verdict", {"verdict": "normal"})

    def undo_verdict(self):
        for event in self.list_events("vibration"):
            self._request("DELETE", f"events/{event['id']}/verdict")

    def rebaseline_machine(self, sensors=()):
        body = {"since": format_row_time(self._table, PROBE_SHIFT_ROW), "sensors": sensors}
        for machine in FAULT_ROWS:
            self._request("POST", f"machines/{machine}/rebaseline", body)

    def rebaseline_sensor(self):
        self.rebaseline_machine(["speed"])

    def undo_rebaseline(self):
        for machine in FAULT_ROWS:
            self._request("DELETE", f"machines/{machine}/rebaseline")

    def promote_model(self):
        for machine in FAULT_ROWS:
            self._retrained_monitor.save(self.directory / f"new/{machine}.somw")
        self._run_command("promote", self.directory / "new", "--force")

    def roll_back_model(self):
        self._run_command("rollback", "b-*")

    def replace_file(self):
        for machine in FAULT_ROWS:
            self._retrained_monitor.save(self.directory / f"models/{machine}.somw")


@pytest.mark.parametrize(
    ("setup", "change", "is_daemon_stopped"),
    [
        (None, "give_verdict", False),
        ("give_verdict", "undo_verdict", False),
        (None, "rebaseline_machine", False),
        (None, "rebaseline_sensor", False),
        ("rebaseline_sensor", "undo_rebaseline", False),
        (None, "promote_model", False),
        ("promote_model", "roll_back_model", True),
        (None, "replace_file", False),
        (None, "replace_file", True),
    ],
)
def test_model_change_does_not_affect_unrelated_sensor(
    tmp_path, cli, blower_monitor, retrained_monitor, setup, change, is_daemon_stopped
):
    table = simulate_blower(ROW_COUNT, seed=1)
    if "verdict" in change:
        table = add_offsets(table, slice(60, 120), vibration=0.4)
    if "rebaseline" in change:
        table = add_offsets(table, slice(PROBE_SHIFT_ROW, None), speed=200)
    late_fault = add_offsets(table, slice(CHANGE_ROW, None), pressure=PRESSURE_OFFSET)
    for machine in FAULT_ROWS:
        blower_monitor.save(tmp_path / f"models/{machine}.somw")
    # The baseline delay is that of the slower model, without any change and any other fault.
    control = late_fault.with_columns(simulate_blower(ROW_COUNT, seed=1)["speed", "vibration"])
    expected_row = max(
        monitor.score(control)["alarm"].index_of(1)
        for monitor in (blower_monitor, retrained_monitor)
    )
    assert expected_row >= CHANGE_ROW

    scenario = Scenario(tmp_path, cli, retrained_monitor, table)
    with scenario.exit_stack:
        scenario.start_daemon()
        scenario.post_rows(0, SETUP_ROW)
        if setup:
            getattr(scenario, setup)()
        scenario.post_rows(SETUP_ROW, CHANGE_ROW)
        [original] = scenario.list_events("pressure")
        scenario.client.post(f"/api/v1/events/{original['id']}/acknowledge")
        previous_model_ids = scenario.get_model_ids()

        if is_daemon_stopped:
            scenario.exit_stack.close()
        getattr(scenario, change)()
        if is_daemon_stopped:
            scenario.start_daemon()
        assert scenario.client.post("/-/reload").status == 200
        assert scenario.get_model_ids().isdisjoint(previous_model_ids)

        scenario.post_rows(CHANGE_ROW, ROW_COUNT)
        events = scenario.list_events("pressure")

    assert [(event["machine"], event["end"]) for event in events] == [
        ("b-new", None),
        ("b-open", None),
    ]
    new_event, open_event = events
    assert (open_event["id"], bool(open_event["acknowledged"])) == (original["id"], True)
    assert new_event["start"] <= format_row_time(table, expected_row + MAX_EXTRA_DELAY)


def test_rebaseline_keeps_later_alarm_in_same_sensor(tmp_path, blower_monitor):
    table = add_offsets(simulate_blower(400, seed=1), slice(20, None), vibration=0.3)
    table = add_offsets(table, slice(200, None), vibration=0.3)
    blower_monitor.save(tmp_path / "models/b1.somw")
    body = {"since": format_row_time(table, 20), "until": format_row_time(table, 190)}
    with daemon_in_thread(tmp_path, CONFIG) as client:
        post_rows(client, "b1", table[:300])
        [original] = client.events()
        assert client.post("/api/v1/machines/b1/rebaseline", body | {"force": True}).status == 200
        post_rows(client, "b1", table[300:])
        assert [(event["id"], event["end"]) for event in client.events()] == [
            (original["id"], None)
        ]
