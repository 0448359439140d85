"""No action turns a confirmed or likely fault into normal unless it is forced."""

import numpy as np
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

MACHINE_PATH = "/api/v1/machines/b1"
REBASELINE_PATH = MACHINE_PATH + "/rebaseline"
CONFIG = "serve: {models: b1.somw}"
ONSET = 40
FAULT_ROWS = slice(ONSET, None)
WARNING_OFFSET, CRITICAL_OFFSET = 0.35, 3.0
HEALTHY_TABLE = simulate_blower(300, seed=1)
REBASELINE_BODY = {"since": format_row_time(HEALTHY_TABLE, ONSET)}


@pytest.fixture
def client(tmp_path, blower_monitor):
    blower_monitor.save(tmp_path / "b1.somw")
    with daemon_in_thread(tmp_path, CONFIG) as client:
        yield client


@pytest.fixture
def run_command(tmp_path, cli):
    return lambda *arguments: cli(*arguments, "--state-dir", tmp_path / "state")


def get_state(client):
    machine = client.machine("b1")
    open_event_ids = [event["id"] for event in machine["open_events"]]
    return machine["model_id"], machine["rebaselines"], open_event_ids


def give_verdict(client, event, verdict):
    reply = client.post(f"/api/v1/events/{event['id']}/verdict", {"verdict": verdict})
    assert reply.status == 200, reply.text


def assert_needs_force(client, method, path, body, *expected_texts):
    previous_state = get_state(client)
    reply = client.request(method, path, body)
    assert (reply.status, reply.json.get("needs_force")) == (409, True), reply.text
    for text in expected_texts:
        assert text in reply.json["error"]
    assert client.post("/-/reload").status == 200
    assert get_state(client) == previous_state


@pytest.mark.parametrize("sensors", [[], ["vibration"]], ids=["machine", "sensor"])
@pytest.mark.parametrize(
    ("offset", "verdict", "reason"),
    [
        pytest.param(CRITICAL_OFFSET, "fault", "confirmed fault", id="confirmed critical"),
        pytest.param(WARNING_OFFSET, "fault", "confirmed fault", id="confirmed warning"),
        pytest.param(CRITICAL_OFFSET, None, "critical", id="critical"),
        pytest.param(np.linspace(0.1, 0.5, 300 - ONSET), None, "growing", id="growing"),
    ],
)
def test_rebaseline_on_fault_needs_force(client, offset, verdict, reason, sensors):
    post_rows(client, "b1", add_offsets(HEALTHY_TABLE, FAULT_ROWS, vibration=offset))
    [event] = client.events()
    if verdict:
        give_verdict(client, event, verdict)
    body = REBASELINE_BODY | {"sensors": sensors}
    assert_needs_force(client, "POST", REBASELINE_PATH, body, reason, event["id"])
    assert (
        client.post(REBASELINE_PATH, body | {"force": True}).json["model_id"] != event["model_id"]
    )


@pytest.mark.parametrize(
    ("offset", "verdict"), [(WARNING_OFFSET, None), (CRITICAL_OFFSET, "sensor")]
)
def test_rebaseline_on_steady_warning_or_sensor_error_needs_no_force(client, offset, verdict):
    post_rows(client, "b1", add_offsets(HEALTHY_TABLE, FAULT_ROWS, vibration=offset))
    if verdict:
        give_verdict(client, client.events()[0], verdict)
    assert client.post(REBASELINE_PATH, REBASELINE_BODY).status == 200
    assert client.machine("b1")["open_events"] == []


def test_rebaseline_of_other_sensor_than_confirmed_fault_needs_no_force(client):
    table = add_offsets(HEALTHY_TABLE, FAULT_ROWS, pressure=0.4)
    post_rows(client, "b1", add_offsets(table, slice(150, None), vibration=CRITICAL_OFFSET))
    fault = client.events()[0]
    give_verdict(client, fault, "fault")
    assert client.post(REBASELINE_PATH, REBASELINE_BODY | {"sensors": ["pressure"]}).status == 200
    assert [event["id"] for event in client.machine("b1")["open_events"]] == [fault["id"]]


def test_concurrent_alarm_does_not_hide_that_earlier_fault_would_be_silenced(client):
    table = add_offsets(simulate_blower(500, seed=1), slice(20, 200), pressure=0.4)
    for rows in (slice(100, 180), slice(300, None)):
        table = add_offsets(table, rows, vibration=WARNING_OFFSET)
    post_rows(client, "b1", table)
    recurrence, fault, _ = client.events()
    give_verdict(client, fault, "fault")
    body = {"since": format_row_time(table, 300)}
    assert_needs_force(client, "POST", REBASELINE_PATH, body, fault["id"])
    body = {"verdict": "normal", "force": True}
    reply = client.post(f"/api/v1/events/{recurrence['id']}/verdict", body)
    assert reply.status == 409 and fault["id"] in reply.json["error"]


def test_rebaseline_command_needs_force(client, run_command):
    post_rows(client, "b1", add_offsets(HEALTHY_TABLE, FAULT_ROWS, vibration=CRITICAL_OFFSET))
    give_verdict(client, client.events()[0], "fault")
    arguments = "rebaseline", "b1", "--since", REBASELINE_BODY["since"]
    refusal = run_command(*arguments)
    assert refusal.code == 2 and "confirmed fault" in refusal.err and "--force" in refusal.err
    assert [event["severity"] for event in client.machine("b1")["open_events"]] == ["critical"]
    assert run_command(*arguments, "--force").code == 0
    assert client.machine("b1")["open_events"] == []


def test_undoing_rebaseline_needs_force_if_fault_is_at_old_normal(client):
    table = add_offsets(HEALTHY_TABLE, slice(ONSET, 200), vibration=-WARNING_OFFSET)
    post_rows(client, "b1", table[:200])
    assert client.post(REBASELINE_PATH, REBASELINE_BODY).status == 200
    post_rows(client, "b1", table[200:])
    fault = client.events()[0]
    give_verdict(client, fault, "fault")
    assert_needs_force(client, "DELETE", REBASELINE_PATH, None, fault["id"])
    assert client.request("DELETE", REBASELINE_PATH + "?force=maybe").status == 400
    assert client.request("DELETE", REBASELINE_PATH + "?force=true").status == 200
    assert client.machine("b1")["rebaselines"] == []


@pytest.mark.parametrize("command", ["promote", "rollback"])
def test_switch_to_model_that_learned_fault_needs_force(
    tmp_path, blower_monitor, run_command, command
):
    worn_history = add_offsets(simulate_history(), slice(None), vibration=WARNING_OFFSET)
    worn_monitor, candidate_path = somwatch.fit(worn_history), tmp_path / "candidate.somw"
    monitors = (blower_monitor, worn_monitor)
    served, candidate = monitors if command == "promote" else reversed(monitors)
    served.save(tmp_path / "b1.somw")
    candidate.save(candidate_path)
    with daemon_in_thread(tmp_path, CONFIG):
        pass  # creates the state directory
    if command == "rollback":
        assert run_command("promote", "b1", candidate_path, "--force").code == 0
    with daemon_in_thread(tmp_path, CONFIG) as client:
        post_rows(client, "b1", add_offsets(HEALTHY_TABLE, FAULT_ROWS, vibration=WARNING_OFFSET))
        [fault] = client.events()
        give_verdict(client, fault, "fault")
    arguments = [command, "b1", *([candidate_path] if command == "promote" else [])]
    refusal = run_command(*arguments)
    assert refusal.code == 2 and fault["id"] in refusal.err and "--force" in refusal.err
    forced = run_command(*arguments, "--force")
    assert forced.code == 0 and fault["model_id"] not in forced.out


def test_rollback_succeeds_if_promoted_file_is_damaged(tmp_path, blower_monitor, run_command):
    blower_monitor.save(tmp_path / "b1.somw")
    with daemon_in_thread(tmp_path, CONFIG) as client:
        model_id = client.machine("b1")["model_id"]
    assert run_command("promote", "b1", tmp_path / "b1.somw", "--force").code == 0
    [promoted_path] = tmp_path.glob("state/versions/b1/*.somw")
    promoted_path.write_bytes(b"damaged")
    result = run_command("rollback", "b1")
    assert result.code == 0 and model_id in result.out
