import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from http.client import HTTPException
from pathlib import Path

import pytest

from somwatch.errors import InputError
from somwatch.modelfile import save_model
from somwatch.service.batch import Batch
from somwatch.service.live import engine
from somwatch.service.state.archive import Archive
from tests.support.daemon import Client, as_rows, daemon_in_thread, wait_for
from tests.support.faults import alarms_live, alarms_offline, faulty
from tests.support.plant import changed, healthy

KILLS = 50
ROWS_A_REQUEST = 5


def test_50_kills_with_redelivery_give_the_events_of_an_unbroken_run(serve, folder):
    faults = [(at, at + 70) for at in range(40, 1500, 160)]
    histories = {name: faulty(1500, *faults, seed=seed) for seed, name in enumerate(["p1", "p2"])}
    histories["p2"] = changed(histories["p2"], "s7", slice(130, None), by=6)  # several at once
    requests = [
        [
            row
            for name, readings in histories.items()
            for row in as_rows(name, readings.rows(slice(at, at + ROWS_A_REQUEST)))
        ]
        for at in range(0, 1500, ROWS_A_REQUEST)
    ]
    with serve() as unbroken:
        unbroken.post("/api/v1/readings", [row for request in requests for row in request])
        expected = unbroken.events()
    assert len(expected) >= 10

    config = folder / "killed.yaml"
    config.write_text(
        'serve: {listen: "127.0.0.1:0", state_dir: killed}\nmachines: {"*": {model: pump.somw}}'
    )
    command = [sys.executable, Path(__file__).with_name("forking_daemon.py"), config]
    chance, acknowledged, identities = random.Random(0), 0, set()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        for life in range(KILLS + 1):
            parent.stdin.write(b"\n")
            parent.stdin.flush()
            pid, url = parent.stdout.readline().decode().split()
            daemon, last = Client(url), life == KILLS
            kill = threading.Timer(chance.uniform(0, 0.004), os.kill, (int(pid), signal.SIGKILL))
            doomed_at = acknowledged + chance.randrange(3)
            try:
                scored = sum(
                    m["samples_scored"] for m in map(daemon.machine, histories) if acknowledged
                )
                assert scored >= acknowledged * ROWS_A_REQUEST * len(histories)
                identities |= {(event["id"], event["start"]) for event in daemon.events()}
                end = len(requests) if last else doomed_at + 4
                for index in range(max(acknowledged - chance.randrange(3), 0), end):
                    if index == doomed_at and not last:
                        kill.start()
                    try:
                        daemon.post("/api/v1/readings", requests[index])
                    except OSError, HTTPException:
                        break
                    acknowledged = max(acknowledged, index + 1)
                if last:
                    assert daemon.events() == expected
                    assert daemon.metric("somwatch_alarms_total") == len(expected)
                    assert daemon.metric("somwatch_samples_scored_total") == 3000
            finally:
                if not kill.ident:
                    kill.start()
                kill.join()
    assert identities and identities <= {(event["id"], event["start"]) for event in expected}


def after_a_crash(folder):
    """A daemon on what a kill would leave at this moment."""
    shutil.rmtree(copy := folder / "crashed", ignore_errors=True)
    shutil.copytree(folder / "state", copy / "state")
    return daemon_in_thread(copy, f"serve: {{models: '{folder / 'models'}'}}")


def states(daemon):
    return daemon.call(lambda: daemon.daemon.fleet.checkpoints(["p1", "p2"]))


def test_a_crash_at_any_row_leaves_the_very_same_state(daemon, folder, other_model):
    readings = faulty(206, (50, 70))
    readings.values[[12, 190], 4] = float("nan")
    changes = {
        25: lambda: daemon.post("/api/v1/machines/p1/mute", {"sensor": "s1", "duration": "1h"}),
        200: lambda: (save_model(other_model, folder / "models/p1.somw"), daemon.post("/-/reload")),
    }
    daemon.send("p2", healthy(1))
    for row in range(len(readings)):
        daemon.send("p1", readings.rows([row]))
        changes.get(row, list)()
        if row in (14, 27, 60, 185, 205):
            with after_a_crash(folder) as restarted:
                assert states(restarted) == states(daemon), row
                assert restarted.events() == daemon.events()


def test_a_silent_machine_does_not_keep_the_journal_growing(daemon, folder, monkeypatch):
    monkeypatch.setattr("somwatch.service.state.journal._FEWEST_BYTES", 2000)
    monkeypatch.setattr("somwatch.service.state.journal._BYTES_A_MACHINE", 0)
    for machine, count in (("p2", 5), ("p1", 70)):
        for row in as_rows(machine, healthy(count)):
            daemon.post("/api/v1/readings", row)
    with closing(sqlite3.connect(folder / "state/somwatch.db")) as connection:
        [(size,)] = connection.execute("SELECT total(length(entry)) FROM journal")
        with after_a_crash(folder) as restarted:
            assert 0 < size < 2500 and states(restarted) == states(daemon)
        with connection:
            connection.execute("UPDATE journal SET entry = x'c1'")
    with after_a_crash(folder) as restarted:
        assert 50 <= restarted.machine("p1")["samples_scored"] < 70


def test_a_full_disk_is_reported_and_loses_nothing(serve, model):
    readings = faulty(600, (300, 400))
    first, second = readings.rows(slice(200)), readings.rows(slice(200, None))
    with serve() as daemon:
        connection = daemon.daemon.engine._store.connection
        assert daemon.send("p1", first).status == 200
        daemon.call(lambda: connection.execute("PRAGMA max_page_count = 1").fetchall())
        for _ in range(2):
            refusal = daemon.send("p1", second)
            assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1")
        assert "full" in daemon.get("/-/healthy").text
        assert daemon.get("/-/ready").status == 503
        assert daemon.metric("somwatch_store_writable") == 0

        batch, submit = Batch(), daemon.daemon.engine.submit
        batch.add_block("p2", first.sensors, first.times, first.values)
        source = threading.Thread(
            target=daemon.call, args=(lambda: submit(batch, "broker", patient=True),)
        )
        source.start()
        source.join(0.3)
        assert source.is_alive()

        daemon.call(lambda: connection.execute("PRAGMA max_page_count = 99999").fetchall())
        source.join()
        assert daemon.get("/-/healthy").status == 200
        daemon.send("p1", second)
    with serve() as daemon:
        assert alarms_live(daemon, "p1") == alarms_offline(model, readings)
        assert daemon.metric("somwatch_samples_scored_total") == 800


def test_health_fails_when_scoring_stops(daemon, monkeypatch):
    assert daemon.get("/-/healthy").status == 200
    monkeypatch.setattr(engine, "_STALLED_AFTER_SECONDS", 0.3)
    daemon.call(daemon.daemon.engine.stop)
    wait_for(lambda: daemon.get("/-/healthy").status == 503)
    assert daemon.send("p1", healthy(1)).status == 503


def test_history_on_disk_is_bounded_and_open_events_stay(serve, folder):
    with serve("max_events: 5, max_recordings_megabytes: 1") as daemon:
        daemon.send("p2", faulty(50, (10, 50)))
        daemon.send("p1", faulty(12_000, *((at, at + 20) for at in range(0, 12_000, 200))))
        assert daemon.metric("somwatch_alarms_total", machine="p1") > 50
        *newest, oldest = daemon.events()
        assert (len(newest), oldest["machine"]) == (5, "p2")
    with closing(sqlite3.connect(folder / "state/somwatch.db")) as connection:
        [(size,)] = connection.execute("SELECT sum(length(excerpt)) FROM recordings")
    assert 900_000 < size < 1_100_000
    assert Archive(folder / "state").recording(newest[0]["id"]) is not None


def test_the_state_folder_is_locked(daemon, serve):
    with pytest.raises(InputError, match="in use by another somwatch"), serve():
        pass


def test_a_newer_or_damaged_database_is_refused(serve, folder):
    (folder / "state").mkdir()
    with closing(sqlite3.connect(folder / "state/somwatch.db")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="schema version 99"), serve():
        pass
    (folder / "state/somwatch.db").write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match=r"somwatch\.db cannot be used"), serve():
        pass


def test_one_damaged_state_costs_one_machine_its_memory(serve, folder):
    with serve() as daemon:
        daemon.post("/api/v1/readings", as_rows("p1", healthy(9)) + as_rows("p2", healthy(9)))
    with closing(sqlite3.connect(folder / "state/somwatch.db")) as connection, connection:
        connection.execute("UPDATE machines SET state = x'c1' WHERE name = 'p1'")
    with serve() as daemon:
        assert [daemon.machine(name)["samples_scored"] for name in ("p1", "p2")] == [0, 9]
